"""The time that the callback adds to a training step, beside Lightning's DeviceStatsMonitor.

The model logs its loss to TensorBoard. It trains on CUDA if torch has it. If not, it trains on the CPU with
a block of memory on the card, and the monitor gets a stand-in with the 120 keys of `torch.cuda.memory_stats`.

Three Trainers take turns, a block of steps each, so that a busy spell of the machine slows them alike. The
sampler process runs through all the turns, so its own CPU time is not part of these figures.
"""

import itertools
import logging
import operator
import statistics
import tempfile
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.util import find_spec
from threading import Semaphore

from harness import Result

import gpuprobe

BLOCK = 50
"""Steps timed together: the default logging interval, so that each block holds its share of logging."""
CASES = (("at the default interval", 50, 200, 4), ("when logging each step", 1, 12, 10))
"""The name, `log_every_n_steps`, the blocks to time, and how many times cheaper we should be."""
TURN_WAIT = 120

_COUNTERS = (
    "allocation segment active inactive_split allocated_bytes reserved_bytes active_bytes "
    "inactive_split_bytes requested_bytes"
)
_SINGLES = "num_alloc_retries num_ooms max_split_size num_device_alloc"
_VALUES = ("current", "peak", "allocated", "freed")
STAND_IN_KEYS = [
    *map(".".join, itertools.product(_COUNTERS.split(), ("all", "small_pool", "large_pool"), _VALUES)),
    *map(".".join, itertools.product(("oversize_allocations", "oversize_segments"), _VALUES)),
    *_SINGLES.split(),
]


def step_times(
    callbacks: list[object], turn: Semaphore, next_turn: Semaphore, *, every: int, blocks: int
) -> list[float]:
    """Microseconds per step in each block of one fit, after a block of warming up."""
    import pytorch_lightning as pl
    import torch

    starts: list[float] = []
    ends: list[float] = []

    class Model(pl.LightningModule):
        def __init__(self) -> None:
            super().__init__()
            self.layers = torch.nn.Sequential(*(torch.nn.Linear(32, 32) for _ in range(4)))

        def training_step(self, batch: torch.Tensor, index: int) -> torch.Tensor:
            if index % BLOCK == 0:
                ends.append(time.perf_counter())
                next_turn.release()
                assert turn.acquire(timeout=TURN_WAIT), "another Trainer failed"
                starts.append(time.perf_counter())
            loss = self.layers(batch).square().mean()
            self.log("loss", loss)
            return loss

        def configure_optimizers(self) -> torch.optim.Optimizer:
            return torch.optim.SGD(self.parameters(), lr=1e-3)

    assert turn.acquire(timeout=TURN_WAIT), "another Trainer failed"
    with tempfile.TemporaryDirectory() as folder:
        trainer = pl.Trainer(
            accelerator="cuda" if torch.cuda.is_available() else "cpu",
            devices=1,
            max_epochs=1,
            callbacks=callbacks,
            logger=pl.loggers.TensorBoardLogger(folder),
            log_every_n_steps=every,
            enable_checkpointing=False,
            enable_model_summary=False,
            enable_progress_bar=False,
        )
        if not torch.cuda.is_available():
            trainer.accelerator.get_device_stats = lambda device: dict.fromkeys(STAND_IN_KEYS, 2**20)
        trainer.fit(Model(), torch.ones(BLOCK * (blocks + 1) + 1, 8, 32))
    next_turn.release()
    return [1e6 * (end - start) / BLOCK for start, end in zip(starts[1:-1], ends[2:], strict=True)]


def added(callbacks: list[object], every: int, blocks: int) -> list[float]:
    """For each callback, the median of how much longer its steps took than the plain ones just before."""
    lists = [[], *([callback] for callback in callbacks)]
    turns = [Semaphore(index == 0) for index in range(len(lists))]
    with ThreadPoolExecutor(len(lists)) as pool:
        fit = partial(step_times, every=every, blocks=blocks)
        plain, *others = pool.map(fit, lists, turns, turns[1:] + turns[:1])
    return [statistics.median(map(operator.sub, times, plain)) for times in others]


def run() -> list[Result]:
    if not (find_spec("pytorch_lightning") and find_spec("tensorboard")):
        return []
    import torch
    from pytorch_lightning.callbacks import DeviceStatsMonitor

    from gpuprobe_lightning import GPUProbeCallback

    warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
    logging.disable(logging.INFO)
    torch.set_num_threads(1)
    peer = "DeviceStatsMonitor" + (
        "" if torch.cuda.is_available() else f" ({len(STAND_IN_KEYS)} stand-in keys)"
    )
    results = []
    with gpuprobe.testing.allocate("256MiB"):
        for case, every, blocks, factor in CASES:
            ours, theirs = added([GPUProbeCallback(print_table=False), DeviceStatsMonitor()], every, blocks)
            name, target = f"time added to a Lightning step {case}", f"1/{factor} of the peer's"
            results.append(Result(name, ours, "µs", target, factor * ours <= theirs, peer, theirs))
    return results
