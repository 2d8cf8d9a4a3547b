"""Presents a Trainer, with its ranks, folders and loggers, in the terms of `gpuprobe.training`."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from gpuprobe._guard import Guard
from gpuprobe.training import ranks
from gpuprobe.training.call import TrainerCall
from gpuprobe.training.files import LogFolders
from gpuprobe.training.loggers import PointLogger
from gpuprobe.training.tags import Points
from gpuprobe_lightning import internals
from gpuprobe_lightning.packages import is_tensorboard

if TYPE_CHECKING:
    from torch.optim import Optimizer


class LightningLoop:
    """A Trainer as a `TrainingLoop`."""

    def __init__(self, trainer: Any) -> None:
        self._trainer = trainer
        self.has_loggers = bool(trainer.loggers)

    def step(self) -> int:
        """The step under which `self.log` would log now."""
        return internals.logged_step(self._trainer)

    def is_logging_step(self, step: int) -> bool:
        """Lightning logs at every `log_every_n_steps`, and when it is told to stop."""
        every = self._trainer.log_every_n_steps
        if not self.has_loggers or not every:
            return False
        return bool((step + 1) % every == 0 or self._trainer.should_stop)

    def is_accumulating(self) -> bool:
        """Whether gradients are being accumulated for a later batch's update."""
        return internals.accumulating(self._trainer)

    def manual_optimizers(self) -> list["Optimizer"]:
        """Under manual optimization, those of the Trainer's optimizers that are torch's kind."""
        if self._trainer.lightning_module.automatic_optimization:
            return []
        from torch.optim import Optimizer  # not above, where it would hide that Lightning is missing

        return [optimizer for optimizer in self._trainer.optimizers if isinstance(optimizer, Optimizer)]

    def watch_fetches(self, before: Callable[[], None], after: Callable[[], None]) -> Callable[[], None]:
        """Call two functions around each wait for a training batch. Returns a function that undoes this."""
        return internals.watch_fetches(self._trainer, before, after)


class LightningLogger(PointLogger):
    """One of the Trainer's loggers. Lightning closes it."""

    def __init__(self, logger: Any) -> None:
        self._logger = logger

    def place(self) -> str:
        """Its folder, or else its class."""
        return str(self._logger.log_dir or type(self._logger).__name__)

    def log_points(self, points: Points, step: int) -> None:
        """Log past the Trainer, so that nothing gets into `callback_metrics`."""
        self._logger.log_metrics(points, step)

    def log_text(self, tag: str, markdown: str, step: int) -> None:
        """Only TensorBoard gets text."""
        if is_tensorboard(self._logger):
            self._logger.experiment.add_text(tag, markdown, step)

    def save(self) -> None:
        """Write out what the logger holds back."""
        self._logger.save()


def _tensorboard_folder(trainer: Any) -> str | None:
    folders = [logger.log_dir for logger in trainer.loggers if is_tensorboard(logger)]
    return folders[0] if folders else None


def start_call(trainer: Any, task: str, guard: Guard) -> TrainerCall:
    """Start measuring a call to `fit`, `validate`, `test` or `predict`. Every rank must call this."""
    # Only rank 0 knows the version in a logger's folder. `trainer.log_dir` is a broadcast too.
    proposed = ranks.new_call_name(task), _tensorboard_folder(trainer)
    call_name, tensorboard_folder = trainer.strategy.broadcast(proposed)
    folders = LogFolders(os.fspath(trainer.log_dir or trainer.default_root_dir), tensorboard_folder)
    return TrainerCall(
        task,
        team=ranks.meet(trainer.global_rank, trainer.world_size, call_name),
        loop=LightningLoop(trainer),
        folders=None if trainer.fast_dev_run else folders,
        loggers=[LightningLogger(logger) for logger in trainer.loggers],
        guard=guard,
    )
