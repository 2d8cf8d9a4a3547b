"""Where one rank's points, table and recording go. An output that fails is dropped, and the job goes on."""

import logging
import os
import shutil
import sys
import tempfile
import textwrap
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

import fsspec

from gpuprobe import Recorder, RecordingError, driver, printable, reports
from gpuprobe.training import tags
from gpuprobe_lightning.packages import is_tensorboard
from gpuprobe_lightning.ranks import Team

if TYPE_CHECKING:
    from pytorch_lightning.loggers import Logger


_RESCUE_WAIT = 5.0


def warn(problem: str) -> None:
    logging.getLogger("gpuprobe").warning("gpuprobe: %s", printable(problem))


@contextmanager
def attempt(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        warn(f"cannot {what} ({error!r}); the job goes on")


def _copy(path: str, url: str) -> None:
    with open(path, "rb") as source, fsspec.open(url, "wb", expand=False) as target:
        shutil.copyfileobj(source, target)


class _RankRun:
    """A logger for a rank other than 0, where Lightning's own do nothing.

    It has a folder of its own, since a second writer in the logger's can freeze the user's curves.
    """

    def __init__(self, folder: str) -> None:
        self.log_dir = folder
        self._writer: Any = None

    def log_metrics(self, metrics: tags.Points, step: int) -> None:
        if self._writer is None:
            from torch.utils.tensorboard import SummaryWriter

            self._writer = SummaryWriter(self.log_dir, flush_secs=5)
        for tag, value in metrics.items():
            self._writer.add_scalar(tag, value, step)

    def close(self) -> None:
        if self._writer:
            self._writer.close()


class Outputs:
    def __init__(self, team: Team, loggers: Sequence["Logger"], *, files: bool) -> None:
        self._team = team
        self._rank_run = _RankRun(
            os.path.join(team.tensorboard_folder or team.log_folder, f"rank{team.rank}")
        )
        self._loggers: list[Any] = []
        if files and loggers:
            self._loggers += [self._rank_run] if team.rank else loggers
        self._files = files
        self._name = f"rank{team.rank}-{team.run_name}"
        self._path = os.path.join(team.log_folder, f"gpuprobe-{self._name}.jsonl")
        self._remote = "://" in self._path
        self._recorded = False
        self._first_points: tags.Points = {tags.SIMULATED: 1.0} if driver.simulated() else {}

    def start_recorder(self) -> Recorder:
        """A remote folder gets its recording at the end. One that cannot be written gets none."""

        def start(path: str | None) -> Recorder:
            return Recorder(path, label=f"rank {self._team.rank}", peers=self._team.peers).start()

        if self._files:
            try:
                recorder = start(None if self._remote else self._path)
            except RecordingError as error:
                warn(f"the job goes on without a recording: {error}")
            else:
                self._recorded = True
                return recorder
        return start(os.devnull)

    def log(self, points: tags.Points, step: int) -> None:
        if points:
            points, self._first_points = points | self._first_points, {}
            for logger in list(self._loggers):
                try:
                    logger.log_metrics(dict(points), step)
                except Exception as error:
                    self._loggers.remove(logger)
                    warn(f"no more points go to {logger.log_dir or type(logger).__name__} ({error!r})")

    def print_table(self, lines: Sequence[str]) -> None:
        with suppress(OSError, ValueError):  # stderr may be closed
            sys.stderr.write("\n".join(["", *lines, ""]))

    def log_table(self, lines: Sequence[str], task: str, step: int) -> None:
        code_block = textwrap.indent("\n".join(lines), "    ")  # which Markdown leaves as it is
        for logger in filter(is_tensorboard, self._loggers):
            with attempt("write the table for TensorBoard"):
                logger.experiment.add_text(f"{tags.TABLE}/{task}", code_block, step)

    def close(self) -> None:
        """Lightning closes its own loggers."""
        with attempt("save the last points"):
            self._rank_run.close()

    def rescue_loggers(self) -> None:
        """Save them where Lightning will not. After Ctrl-C, TensorBoard's writer can block for minutes."""

        def save() -> None:
            for logger in () if self._team.rank else self._loggers:
                with attempt("save the last points"):
                    logger.save()

        saving = threading.Thread(target=save, daemon=True)
        saving.start()
        saving.join(_RESCUE_WAIT)

    def keep_recording(self, recorder: Recorder) -> None:
        if self._recorded and self._remote:
            with attempt(f"write {self._path}"):
                _copy(recorder.recording.path, self._path)

    def write_timeline(self, recorder: Recorder) -> None:
        """Its steps are milliseconds from 0, so each Trainer call is a TensorBoard run of its own."""
        if self._recorded and self._team.tensorboard_folder:
            folder = os.path.join(self._team.tensorboard_folder, "timeline", self._name)
            with attempt(f"write {folder}"), tempfile.TemporaryDirectory() as scratch:
                reports.write_tensorboard(recorder.recording, scratch)
                for name in os.listdir(scratch):
                    _copy(os.path.join(scratch, name), os.path.join(folder, name))
