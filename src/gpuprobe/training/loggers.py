"""Where one rank's points go. A logger that fails is dropped, and the job goes on."""

import textwrap
import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Any

from gpuprobe import driver
from gpuprobe._guard import Guard, attempt, warn
from gpuprobe.training import tags

_RESCUE_SECONDS = 5.0


class PointLogger(ABC):
    """A place for points. Only `place` and `log_points` are required."""

    @abstractmethod
    def place(self) -> str:
        """Its folder, or another name by which the user knows it."""

    @abstractmethod
    def log_points(self, points: tags.Points, step: int) -> None:
        """Write one step's points."""

    def log_text(self, tag: str, markdown: str, step: int) -> None:  # noqa: B027
        """Write text, if it can show any."""

    def save(self) -> None:  # noqa: B027
        """Write out what it holds back. Called only if the process ends with no word from the trainer."""

    def close(self) -> None:  # noqa: B027
        """Let go of what gpuprobe itself opened."""


class RankLogger(PointLogger):
    """Writes TensorBoard events for a rank other than 0, where a trainer's own loggers do nothing.

    It needs a folder of its own, since a second writer in the trainer's can freeze the user's curves.
    """

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._writer: Any = None

    def place(self) -> str:
        """Its folder."""
        return self._folder

    def log_points(self, points: tags.Points, step: int) -> None:
        """Write one step's points. The first ones make the folder."""
        if self._writer is None:
            from torch.utils.tensorboard import SummaryWriter

            self._writer = SummaryWriter(self._folder, flush_secs=5)
        for tag, value in points.items():
            self._writer.add_scalar(tag, value, step)

    def close(self) -> None:
        """Write the last points, and close the file."""
        if self._writer:
            self._writer.close()


class Loggers:
    """All the loggers of one rank."""

    def __init__(self, loggers: Sequence[PointLogger]) -> None:
        self._all = tuple(loggers)
        self._working = list(loggers)
        self._with_first_points: tags.Points = {tags.SIMULATED: 1.0} if driver.simulated() else {}

    def log_points(self, points: tags.Points, step: int) -> None:
        """Give the points, if there are any, to each logger that has not failed."""
        if not points:
            return
        points = points | self._with_first_points
        self._with_first_points = {}
        for logger in tuple(self._working):
            with Guard(partial(self._drop, logger)):
                logger.log_points(dict(points), step)  # some loggers change what they are given

    def _drop(self, logger: PointLogger, error: Exception) -> None:
        self._working.remove(logger)
        warn(f"no more points go to {logger.place()} ({error!r})")

    def log_table(self, lines: Sequence[str], task: str, step: int) -> None:
        """Give the closing table to the loggers that can show text."""
        code_block = textwrap.indent("\n".join(lines), "    ")  # which Markdown leaves as it is
        for logger in self._working:
            with attempt("write the table for TensorBoard"):
                logger.log_text(f"{tags.TABLE}/{task}", code_block, step)

    def close(self) -> None:
        """Close every logger, also one that was dropped."""
        for logger in self._all:
            with attempt("save the last points"):
                logger.close()

    def rescue(self) -> None:
        """Save the loggers, but wait only briefly: after Ctrl-C, TensorBoard's can block for minutes."""
        saving = threading.Thread(target=self._save, daemon=True)
        saving.start()
        saving.join(_RESCUE_SECONDS)

    def _save(self) -> None:
        for logger in self._working:
            with attempt("save the last points"):
                logger.save()
