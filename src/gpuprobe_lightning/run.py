"""One rank's measuring of one call to `fit`, `validate`, `test` or `predict`."""

from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, cast

from gpuprobe import Usage
from gpuprobe.measuring import Span
from gpuprobe.training import table, tags
from gpuprobe_lightning import internals
from gpuprobe_lightning.outputs import Outputs, warn
from gpuprobe_lightning.phases import Phases
from gpuprobe_lightning.ranks import Team
from gpuprobe_lightning.stage import Stage

if TYPE_CHECKING:
    from pytorch_lightning import Trainer


class Run:
    def __init__(self, trainer: "Trainer", team: Team, task: str) -> None:
        self._trainer, self._team, self._task = trainer, team, task
        self._options = cast(Any, trainer)  # it gains attributes that its class does not declare
        self.stages: dict[str, Usage] = {}
        self._train = Stage("train", self.stages)
        self._training = False
        self._evaluation: Stage | None = None
        self.phases = Phases(self._train.add_phase)
        self._unlogged_step: int | None = None
        """The step of the latest batch, until a point covers it."""
        self._names, self._too_many_names = tags.UserNames(), False
        self.outputs = Outputs(team, trainer.loggers, files=not self._options.fast_dev_run)
        self._logging = bool(trainer.loggers)
        self.cleanup = ExitStack()
        self._recorder = self.outputs.start_recorder()
        self._recorder.on_stage = self._user_stage_ended
        self.cleanup.callback(self._recorder.stop)

    def _user_stage_ended(self, span: Span) -> None:
        if (stage := self._evaluation or (self._training and self._train)) and self._logging:
            if name := self._names.get(span.name):
                stage.add_user_stage(name, span)
            elif not self._too_many_names:
                self._too_many_names = True
                warn(f"only the first {tags.MAX_USER_STAGES} stage names get curves; the recording has all")

    def begin_evaluation(self, name: str) -> None:
        self.phases.stop()
        self._train.pause()
        self.end_evaluation()
        self._evaluation = Stage(name, self.stages)
        self._evaluation.resume()

    def end_evaluation(self) -> None:
        """Training resumes only with its own next hook: other `on_validation_end` hooks may free memory."""
        if stage := self._evaluation:
            self._evaluation = None
            self.outputs.log(stage.end(), internals.logged_step(self._trainer))

    def begin_training(self) -> None:
        def before_fetch() -> None:
            self.resume_training()
            self._train.begin_wait()

        self._training = True
        self._train.resume()
        if self._logging:
            self.cleanup.callback(internals.watch_fetches(self._trainer, before_fetch, self._train.end_wait))

    def resume_training(self) -> None:
        if self._training:
            self.phases.stop()  # a batch that was skipped has no end hook
            self._train.resume()

    def _is_logged(self, step: int) -> bool:
        every = self._options.log_every_n_steps
        return bool(self._logging and every and ((step + 1) % every == 0 or self._trainer.should_stop))

    def begin_batch(self) -> None:
        self.resume_training()
        self._unlogged_step = step = internals.logged_step(self._trainer)
        if self._is_logged(step):
            automatic = self._trainer.lightning_module.automatic_optimization
            self.phases.start(() if automatic else self._trainer.optimizers)

    def end_batch(self) -> None:
        step = self._unlogged_step
        self.phases.stop()
        if step is not None and self._is_logged(step) and not internals.accumulating(self._trainer):
            self._unlogged_step = None
            self.outputs.log(self._train.cut(), step)

    def end_training(self) -> None:
        """Batches since the last logging step get a point too, so that no spike is lost."""
        if self._training:
            self._training = False
            self.phases.stop()
            step = self._unlogged_step
            points = self._train.end(with_window=step is not None)
            self.outputs.log(points, self._last_step() if step is None else step)

    def _last_step(self) -> int:
        return max(0, internals.logged_step(self._trainer) - 1)

    def finish(self, *, complete: bool, print_table: bool) -> None:
        """After a `complete` run rank 0 speaks for all. Otherwise the ranks may not all get here."""
        with self.cleanup:
            self.end_evaluation()
            self.end_training()
            has_gpu = not self._recorder.failure
        team, outputs = self._team, self.outputs
        parts = team.share(table.encode(self.stages), wait=complete)
        lines = {rank: table.decode(part) for rank, part in parts.items()}
        if (has_gpu and self.stages) or any(map(table.measured, lines.values())):
            text = table.render(self._task, lines, team.size, complete=complete)
            if print_table and not (complete and team.rank):
                outputs.print_table(text)
            outputs.log_table(text, self._task, self._last_step())
        outputs.close()
        outputs.keep_recording(self._recorder)
        if has_gpu and self.stages:
            outputs.write_timeline(self._recorder)
