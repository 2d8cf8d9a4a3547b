"""The time that the callback adds to a training step, beside Lightning's DeviceStatsMonitor.

The model logs its loss to TensorBoard. It trains on CUDA if torch has it. If not, it trains on the CPU with
a block of memory on the card, and the monitor gets a stand-in with the 120 keys of `torch.cuda.memory_stats`.
"""

import itertools
import logging
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable
from importlib.util import find_spec

from harness import Result

import gpuprobe

BLOCK = 50
"""Steps timed together: the default logging interval, so that each block holds its share of logging."""
CASES = (("at the default interval", 50, 20, 6, 4), ("when logging each step", 1, 5, 2, 10))
"""The name, `log_every_n_steps`, trials, blocks in each, and how many times cheaper we should be."""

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


def step_times(callbacks: list[object], every: int, blocks: int) -> list[float]:
    """Microseconds per step in each block of one fit, after a block of warming up."""
    import pytorch_lightning as pl
    import torch

    stamps: list[float] = []

    class Model(pl.LightningModule):
        def __init__(self) -> None:
            super().__init__()
            self.layers = torch.nn.Sequential(*(torch.nn.Linear(32, 32) for _ in range(4)))

        def training_step(self, batch: torch.Tensor, index: int) -> torch.Tensor:
            if index % BLOCK == 0:
                stamps.append(time.perf_counter())
            loss = self.layers(batch).square().mean()
            self.log("loss", loss)
            return loss

        def configure_optimizers(self) -> torch.optim.Optimizer:
            return torch.optim.SGD(self.parameters(), lr=1e-3)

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
    return [1e6 * (later - earlier) / BLOCK for earlier, later in itertools.pairwise(stamps[1:])]


def added(makers: list[Callable[[], object]], every: int, rounds: int, blocks: int) -> list[float]:
    """Each callback's cost. Trials alternate, and the lower quartile leaves out the machine's busy spells."""
    times: list[list[float]] = [[] for _ in range(len(makers) + 1)]
    for _ in range(rounds):
        for callbacks, spent in zip([[], *([make()] for make in makers)], times, strict=True):
            spent += step_times(callbacks, every, blocks)
    plain, *others = (statistics.quantiles(spent, n=4)[0] for spent in times)
    return [each - plain for each in others]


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
        for case, every, rounds, blocks, factor in CASES:
            ours, theirs = added(
                [lambda: GPUProbeCallback(print_table=False), DeviceStatsMonitor], every, rounds, blocks
            )
            name, target = f"time added to a Lightning step {case}", f"1/{factor} of the peer's"
            results.append(Result(name, ours, "µs", target, factor * ours <= theirs, peer, theirs))
    return results
