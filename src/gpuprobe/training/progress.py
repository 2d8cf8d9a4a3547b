"""Follows a trainer through its stages and batches, and logs the points at the right steps."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Protocol

from gpuprobe._guard import Guard, warn
from gpuprobe.accounting import Usage
from gpuprobe.measuring import Span
from gpuprobe.training import tags
from gpuprobe.training.loggers import Loggers
from gpuprobe.training.phases import Phases
from gpuprobe.training.stages import TrainerStage

if TYPE_CHECKING:
    from torch.optim import Optimizer


class TrainingLoop(Protocol):
    """What `Progress` needs to know of a trainer."""

    has_loggers: bool
    """If not, only whole stages are measured."""

    def step(self) -> int:
        """The number of finished steps, as the x-axis of the user's own curves counts them."""

    def is_logging_step(self, step: int) -> bool:
        """Whether the user's own curves get a point at this step."""

    def is_accumulating(self) -> bool:
        """Whether the next batch belongs to the same step as this one."""

    def manual_optimizers(self) -> Iterable["Optimizer"]:
        """The optimizers that the user's own code steps, in the middle of a batch."""

    def watch_fetches(self, before: Callable[[], None], after: Callable[[], None]) -> Callable[[], None]:
        """Call two functions around each wait for a training batch. Returns a function that undoes this."""


class Progress:
    """Knows which stage is running. A trainer's hooks call its methods, and those of its `phases`."""

    def __init__(self, loop: TrainingLoop, loggers: Loggers, guard: Guard) -> None:
        """`guard` goes around what the job calls directly, and not through a trainer's hook."""
        self._loop = loop
        self._loggers = loggers
        self._guard = guard
        self._cleanup = ExitStack()
        self.totals: dict[str, Usage] = {}
        """Each stage's figures as a whole."""

        self._train = TrainerStage("train", self.totals)
        self._training = False
        """Whether training has begun and not ended. It may be paused."""
        self._evaluation: TrainerStage | None = None
        self.phases = Phases(self._train.add_phase, guard)
        self._unlogged_step: int | None = None
        """The step of the latest batch, until a point covers it."""

        self._user_stage_names = tags.UserStageNames()
        self._warned_of_names = False

    def begin_evaluation(self, name: str) -> None:
        """Begin any stage but `train`, which pauses."""
        self.phases.stop()
        self._train.pause()
        self.end_evaluation()
        self._evaluation = TrainerStage(name, self.totals)
        self._evaluation.resume()

    def end_evaluation(self) -> None:
        """End that stage and log it. Training stays paused: other callbacks may still free its memory."""
        stage, self._evaluation = self._evaluation, None
        if stage:
            self._loggers.log_points(stage.end(), self._loop.step())

    def begin_training(self) -> None:
        """Begin the `train` stage."""
        self._training = True
        self._train.resume()
        if self._loop.has_loggers:
            stop_watching = self._loop.watch_fetches(self._before_fetch, self._train.end_wait)
            self._cleanup.callback(stop_watching)

    def resume_training(self) -> None:
        """Training is between two batches. If an evaluation paused it, it goes on."""
        if self._training:
            self.phases.stop()  # a batch that was skipped has no end hook
            self._train.resume()

    def _before_fetch(self) -> None:
        with self._guard:
            self.resume_training()
            self._train.begin_wait()

    def begin_batch(self) -> None:
        """Begin a training batch. Only those of a logging step are split into phases."""
        self.resume_training()
        step = self._loop.step()
        self._unlogged_step = step
        if self._loop.is_logging_step(step):
            self.phases.start(self._loop.manual_optimizers())

    def end_batch(self) -> None:
        """End a training batch. The last one of a logging step logs the points."""
        self.phases.stop()
        step = self._unlogged_step
        if step is None or not self._loop.is_logging_step(step):
            return
        if not self._loop.is_accumulating():
            self._unlogged_step = None
            self._loggers.log_points(self._train.next_period(), step)

    def end_training(self) -> None:
        """End the `train` stage. Batches since the last logging step get a point, so no spike is lost."""
        if not self._training:
            return
        self._training = False
        self.phases.stop()
        if self._unlogged_step is None:
            self._loggers.log_points(self._train.end(log_period=False), self.last_step())
        else:
            self._loggers.log_points(self._train.end(), self._unlogged_step)

    def last_step(self) -> int:
        """The latest step that has finished, or 0."""
        return max(0, self._loop.step() - 1)

    def close(self) -> None:
        """End whatever is still running, and leave the trainer as it was."""
        with self._cleanup:
            self.end_evaluation()
            self.end_training()

    def add_user_stage(self, span: Span) -> None:
        """Count a `gpuprobe.stage` that has ended in the next points of the stage that it ran in."""
        stage = self._current_stage()
        if stage is None or not self._loop.has_loggers:
            return
        with self._guard:
            name = self._user_stage_names.get(span.name)
            if name:
                stage.add_user_stage(name, span)
            elif not self._warned_of_names:
                self._warned_of_names = True
                warn(f"only the first {tags.MAX_USER_STAGES} stage names get curves; the recording has all")

    def _current_stage(self) -> TrainerStage | None:
        if self._evaluation:
            return self._evaluation
        return self._train if self._training else None
