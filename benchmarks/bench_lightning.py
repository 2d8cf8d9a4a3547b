"""The time that the callback adds to a training step, beside Lightning's DeviceStatsMonitor.

The model trains with `accelerator="cuda"`, on a GPU or on the stand-in driver, and logs its loss to
TensorBoard. The monitor logs torch's real memory statistics.

Three Trainers alternate, a block of steps each, so that a busy spell of the machine slows them alike. The
sampler process runs all the while, so its own CPU time is not part of these figures.
"""

import logging
import operator
import statistics
import tempfile
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from threading import Semaphore
from typing import NamedTuple

from harness import Result

BLOCK = 50
"""Steps timed together: the default logging interval, so that each block holds its share of logging."""
MAX_WAIT = 120


class Case(NamedTuple):
    name: str
    log_every_n_steps: int
    blocks: int
    times_cheaper: int
    """The target, against the monitor."""


CASES = (Case("at the default interval", 50, 200, 4), Case("when logging each step", 1, 12, 10))


class Runner:
    """One Trainer of the relay. It runs a block, then waits while the others run theirs."""

    def __init__(self, callbacks: list[object], may_run: Semaphore, next_may_run: Semaphore) -> None:
        self.callbacks = callbacks
        self._may_run, self._next_may_run = may_run, next_may_run
        self._started = 0.0
        self._seconds: list[float] = []

    def wait(self) -> None:
        assert self._may_run.acquire(timeout=MAX_WAIT), "another Trainer failed"
        self._started = time.perf_counter()

    def hand_over(self) -> None:
        self._seconds.append(time.perf_counter() - self._started)
        self._next_may_run.release()

    def step_times(self) -> list[float]:
        """Microseconds per step in each block, without the setup, a block of warming up, and the teardown."""
        return [1e6 * seconds / BLOCK for seconds in self._seconds[2:-1]]


def make_model(runner: Runner) -> object:
    import pytorch_lightning as pl
    import torch

    class Model(pl.LightningModule):
        def __init__(self) -> None:
            super().__init__()
            self.layers = torch.nn.Sequential(*(torch.nn.Linear(32, 32) for _ in range(4)))

        def training_step(self, batch: torch.Tensor, index: int) -> torch.Tensor:
            if index % BLOCK == 0:
                runner.hand_over()
                runner.wait()
            loss = self.layers(batch).square().mean()
            self.log("loss", loss)
            return loss

        def configure_optimizers(self) -> torch.optim.Optimizer:
            return torch.optim.SGD(self.parameters(), lr=1e-3)

    return Model()


def fit(runner: Runner, case: Case) -> list[float]:
    """Microseconds per step in each timed block."""
    import pytorch_lightning as pl
    import torch

    runner.wait()
    with tempfile.TemporaryDirectory() as folder:
        trainer = pl.Trainer(
            accelerator="cuda",
            devices=1,
            max_epochs=1,
            callbacks=runner.callbacks,
            logger=pl.loggers.TensorBoardLogger(folder),
            log_every_n_steps=case.log_every_n_steps,
            enable_checkpointing=False,
            enable_model_summary=False,
            enable_progress_bar=False,
        )
        trainer.fit(make_model(runner), torch.ones(BLOCK * (case.blocks + 1) + 1, 8, 32))
    runner.hand_over()
    return runner.step_times()


def added(callbacks: list[object], case: Case) -> list[float]:
    """For each callback, the median of how much longer its steps took than the plain ones just before."""
    lists = [[], *([callback] for callback in callbacks)]
    may_run = [Semaphore(1), *(Semaphore(0) for _ in callbacks)]
    runners = list(map(Runner, lists, may_run, may_run[1:] + may_run[:1]))
    with ThreadPoolExecutor(len(runners)) as threads:
        plain, *others = threads.map(lambda runner: fit(runner, case), runners)
    return [statistics.median(map(operator.sub, times, plain)) for times in others]


def run() -> list[Result]:
    if not (find_spec("pytorch_lightning") and find_spec("tensorboard")):
        return []
    import torch
    from pytorch_lightning.callbacks import DeviceStatsMonitor

    from gpuprobe_lightning import GPUProbeCallback

    if not torch.cuda.is_available():
        return []
    warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
    logging.disable(logging.INFO)
    torch.set_num_threads(1)
    results = []
    for case in CASES:
        probe, monitor = added([GPUProbeCallback(print_table=False), DeviceStatsMonitor()], case)
        name = f"time added to a Lightning step {case.name}"
        target = f"1/{case.times_cheaper} of the peer's"
        met = case.times_cheaper * probe <= monitor
        peer = f"DeviceStatsMonitor ({len(torch.cuda.memory_stats())} statistics)"
        results.append(Result(name, probe, "µs", target, met, peer, monitor))
    return results
