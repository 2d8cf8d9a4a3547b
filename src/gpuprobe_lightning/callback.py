"""`GPUProbeCallback`: passes Lightning's hooks on to `gpuprobe.training`, and guards the job."""

from collections.abc import Callable
from typing import Any

from gpuprobe._guard import Guard, attempt, warn
from gpuprobe.accounting import Usage
from gpuprobe.training.call import TrainerCall
from gpuprobe.training.phases import BACKWARD, OPTIMIZER
from gpuprobe.training.process_end import at_process_end
from gpuprobe.training.progress import Progress
from gpuprobe_lightning.adapters import start_call
from gpuprobe_lightning.packages import EitherCallback


class GPUProbeCallback(EitherCallback):
    """Logs GPU memory, load and power by stage and rank, and prints a table at the end.

    It works with the Trainers of `lightning.pytorch` and `pytorch_lightning`, and stores nothing in
    checkpoints. With `print_table=False` the table goes to TensorBoard only.
    """

    def __init__(self, *, print_table: bool = True) -> None:
        self.print_table = print_table
        self.stages: dict[str, Usage] = {}
        """This process's figures by stage, each from the last finished Trainer call that had the stage."""
        self._call: TrainerCall | None = None
        self._cancel_exit_hook: Callable[[], None] | None = None

    def __getstate__(self) -> dict[str, Any]:
        """A copy measures nothing until a Trainer sets it up."""
        return {**vars(self), "_call": None, "_cancel_exit_hook": None}

    def _tell(self, method: Callable[..., None], *arguments: object) -> None:
        """Call a method of `Progress`, if a call is being measured."""
        call = self._call
        if call:
            with call.guard:
                method(call.progress, *arguments)

    def _take_call(self) -> TrainerCall | None:
        """The call that is being measured, which from now on gets no more hooks."""
        call, self._call = self._call, None
        cancel, self._cancel_exit_hook = self._cancel_exit_hook, None
        if cancel:
            cancel()
        return call

    def _finish(self, *, complete: bool) -> None:
        call = self._take_call()
        if call:
            with attempt("finish measuring"):
                call.finish(complete=complete, print_table=self.print_table)
            self.stages = self.stages | call.progress.totals

    def _finish_at_exit(self) -> None:
        """A worker of `ddp_spawn` that raises gets no hook at all, and nobody saves its loggers."""
        call = self._call
        if call:
            self._finish(complete=False)
            with attempt("save the last points"):
                call.loggers.rescue()

    def _give_up(self, error: Exception) -> None:
        """After a failure of the callback itself, the rest of this call goes unmeasured."""
        call = self._take_call()
        if call:
            warn(f"the callback stops measuring after {error!r}; the job goes on. Please report this")
            with Guard():
                call.finish(complete=False, print_table=False)

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        """Start measuring a call to `fit`, `validate`, `test` or `predict`."""
        self._finish(complete=False)
        task = getattr(stage, "value", stage)  # Lightning passes an enum
        with attempt("start measuring"):
            self._call = start_call(trainer, task, Guard(self._give_up))
            self._cancel_exit_hook = at_process_end(self._finish_at_exit)

    def teardown(self, trainer: Any, pl_module: Any, stage: str) -> None:
        """Finish a call that ran to its end."""
        self._finish(complete=True)

    def on_exception(self, trainer: Any, pl_module: Any, exception: BaseException) -> None:
        """Finish a call that was cut short."""
        self._finish(complete=False)

    def on_sanity_check_start(self, trainer: Any, pl_module: Any) -> None:
        """Begin the `sanity_check` stage."""
        self._tell(Progress.begin_evaluation, "sanity_check")

    def on_sanity_check_end(self, trainer: Any, pl_module: Any) -> None:
        """End the `sanity_check` stage."""
        self._tell(Progress.end_evaluation)

    def on_validation_start(self, trainer: Any, pl_module: Any) -> None:
        """Begin the `validate` stage. Lightning also calls this inside the sanity check."""
        if not trainer.sanity_checking:
            self._tell(Progress.begin_evaluation, "validate")

    def on_validation_end(self, trainer: Any, pl_module: Any) -> None:
        """End the `validate` stage."""
        if not trainer.sanity_checking:
            self._tell(Progress.end_evaluation)

    def on_test_start(self, trainer: Any, pl_module: Any) -> None:
        """Begin the `test` stage."""
        self._tell(Progress.begin_evaluation, "test")

    def on_test_end(self, trainer: Any, pl_module: Any) -> None:
        """End the `test` stage."""
        self._tell(Progress.end_evaluation)

    def on_predict_start(self, trainer: Any, pl_module: Any) -> None:
        """Begin the `predict` stage."""
        self._tell(Progress.begin_evaluation, "predict")

    def on_predict_end(self, trainer: Any, pl_module: Any) -> None:
        """End the `predict` stage."""
        self._tell(Progress.end_evaluation)

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        """Begin the `train` stage."""
        self._tell(Progress.begin_training)

    def on_train_batch_start(self, trainer: Any, pl_module: Any, batch: Any, batch_idx: int) -> None:
        """Begin a batch, and in a logging step its `forward` phase."""
        self._tell(Progress.begin_batch)

    def on_before_backward(self, trainer: Any, pl_module: Any, loss: Any) -> None:
        """Begin the `backward` phase."""
        if self._call:
            self._call.progress.phases.begin_phase(BACKWARD)

    def on_after_backward(self, trainer: Any, pl_module: Any) -> None:
        """End the `backward` phase."""
        if self._call:
            self._call.progress.phases.end_phase()

    def on_before_optimizer_step(self, trainer: Any, pl_module: Any, optimizer: Any) -> None:
        """Begin the `optimizer` phase."""
        if self._call:
            self._call.progress.phases.begin_phase(OPTIMIZER)

    def on_train_batch_end(
        self, trainer: Any, pl_module: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        """End a batch, and in a logging step log the points."""
        self._tell(Progress.end_batch)

    def on_train_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        """Charge the end of the epoch to `train`, also if validation came just before."""
        self._tell(Progress.resume_training)

    def on_train_end(self, trainer: Any, pl_module: Any) -> None:
        """End the `train` stage."""
        self._tell(Progress.end_training)
