"""`GPUProbeCallback`: turns Lightning's hooks into a run's stages, and keeps our errors from the job."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from gpuprobe import Usage
from gpuprobe_lightning.packages import EitherCallback  # first, for its message if Lightning is missing

# isort: split
from gpuprobe_lightning import internals, ranks
from gpuprobe_lightning.outputs import attempt, warn
from gpuprobe_lightning.run import Run


class GPUProbeCallback(EitherCallback):
    """Logs GPU memory, load and power by stage and rank, and prints a table at the end.

    It works with the Trainers of `lightning.pytorch` and `pytorch_lightning`, and stores nothing in
    checkpoints. With `print_table=False` the table goes to TensorBoard only.
    """

    def __init__(self, *, print_table: bool = True) -> None:
        self.print_table = print_table
        self.stages: dict[str, Usage] = {}
        """This process's figures by stage, each from the last finished Trainer call that had the stage."""
        self._run: Run | None = None

    def __getstate__(self) -> dict[str, Any]:
        """A copy measures nothing until a Trainer sets it up."""
        return {**vars(self), "_run": None}

    def _tell(self, action: Callable[..., None], *details: object) -> None:
        """Call a method of the run, if there is one."""
        if run := self._run:
            try:
                action(run, *details)
            except Exception as error:
                self._run = None
                warn(f"the callback stops measuring after {error!r}; the job goes on. Please report this")
                with suppress(Exception):
                    run.finish(complete=False, print_table=False)

    def _finish(self, *, complete: bool = False) -> None:
        if run := self._run:
            self._run = None
            with attempt("finish measuring"):
                run.finish(complete=complete, print_table=self.print_table)
            self.stages = self.stages | run.stages

    def _finish_at_exit(self) -> None:
        """A worker of `ddp_spawn` that raises gets no hook at all."""
        if run := self._run:
            self._finish()
            with attempt("save the last points"):
                run.outputs.rescue_loggers()

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        self._finish()
        task = getattr(stage, "value", stage)
        with attempt("start measuring"):
            self._run = Run(trainer, ranks.meet(trainer, task), task)
            self._run.cleanup.callback(internals.at_process_end(self._finish_at_exit))

    def teardown(self, trainer: Any, pl_module: Any, stage: str) -> None:
        self._finish(complete=True)

    def on_exception(self, trainer: Any, pl_module: Any, exception: BaseException) -> None:
        self._finish()

    def on_sanity_check_start(self, trainer: Any, pl_module: Any) -> None:
        self._tell(Run.begin_evaluation, "sanity_check")

    def on_sanity_check_end(self, trainer: Any, pl_module: Any) -> None:
        self._tell(Run.end_evaluation)

    def on_validation_start(self, trainer: Any, pl_module: Any) -> None:
        if not trainer.sanity_checking:
            self._tell(Run.begin_evaluation, "validate")

    def on_validation_end(self, trainer: Any, pl_module: Any) -> None:
        if not trainer.sanity_checking:
            self._tell(Run.end_evaluation)

    def on_test_start(self, trainer: Any, pl_module: Any) -> None:
        self._tell(Run.begin_evaluation, "test")

    def on_test_end(self, trainer: Any, pl_module: Any) -> None:
        self._tell(Run.end_evaluation)

    def on_predict_start(self, trainer: Any, pl_module: Any) -> None:
        self._tell(Run.begin_evaluation, "predict")

    def on_predict_end(self, trainer: Any, pl_module: Any) -> None:
        self._tell(Run.end_evaluation)

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        self._tell(Run.begin_training)

    def on_train_batch_start(self, trainer: Any, pl_module: Any, batch: Any, batch_idx: int) -> None:
        self._tell(Run.begin_batch)

    def on_before_backward(self, trainer: Any, pl_module: Any, loss: Any) -> None:
        self._tell(lambda run: run.phases.backward())

    def on_after_backward(self, trainer: Any, pl_module: Any) -> None:
        self._tell(lambda run: run.phases.between())

    def on_before_optimizer_step(self, trainer: Any, pl_module: Any, optimizer: Any) -> None:
        self._tell(lambda run: run.phases.optimizer())

    def on_train_batch_end(
        self, trainer: Any, pl_module: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        self._tell(Run.end_batch)

    def on_train_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        self._tell(Run.resume_training)

    def on_train_end(self, trainer: Any, pl_module: Any) -> None:
        self._tell(Run.end_training)
