"""How many workloads of known size, each built around a pitfall, get the right `added`."""

import ctypes
import itertools
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import ModuleType
from typing import NamedTuple

from harness import Result
from peers import NVITOP, has_nvitop, real_torch

import gpuprobe
from gpuprobe.testing import allocate

MIB = 2**20
SLACK = 2
OTHER = "import gpuprobe; input(); block = gpuprobe.testing.allocate({size}); print(flush=True); input()"

Work = Callable[[], object]


class Case(NamedTuple):
    name: str
    mib: float
    work: Work


def spike(mib: int, wait: Work) -> None:
    with allocate(mib * MIB):
        wait()


@contextmanager
def other_process(mib: int, *, ours: bool) -> Iterator[Work]:
    """Gives the work of letting another process take `mib` for a moment. It starts before the measuring."""
    command = [sys.executable, "-c", OTHER.format(size=mib * MIB)]
    if not ours:  # an orphan with a clean environment is nobody's child
        command = ["sh", "-c", 'exec 3<&0; "$@" <&3 &', "sh", *command]
    with subprocess.Popen(command, stdin=-1, stdout=-1, text=True, env=dict(os.environ)) as process:
        if not ours:
            process.wait()

        def work() -> None:
            print(file=process.stdin, flush=True)
            process.stdout.readline()
            time.sleep(0.2)
            print(file=process.stdin, flush=True)
            process.stdout.read()

        yield work
    time.sleep(0.3)  # the driver takes a moment to give a process's memory back


def raw_cases(context_mib: float) -> Iterator[Case]:
    yield Case("no GPU use", 0, lambda: time.sleep(0.1))
    yield Case("a steady block", 512, lambda: spike(512, lambda: time.sleep(0.3)))
    yield Case("a block made just before the end", 256, lambda: allocate(256 * MIB))
    yield Case("a block that lasts 30 ms", 128, lambda: spike(128, lambda: time.sleep(0.03)))
    yield Case("a block that lasts 10 ms", 128, lambda: spike(128, lambda: time.sleep(0.01)))
    yield Case("a block freed at once", 128, lambda: spike(128, lambda: None))
    yield Case("the GIL is held", 64, lambda: spike(64, lambda: ctypes.PyDLL(None).usleep(200_000)))
    with allocate(1024 * MIB):
        yield Case("beside an older block", 32, lambda: spike(32, lambda: time.sleep(0.3)))
    with other_process(256, ours=True) as work:
        yield Case("a child", 256 + context_mib, work)
    with other_process(1024, ours=False) as work:
        yield Case("a neighbour", 0, work)


def torch_cases(torch: ModuleType) -> Iterator[Case]:
    def tensor(mib: int) -> object:
        return torch.empty(mib * MIB, dtype=torch.uint8, device="cuda")

    def then(mib: int, after: Work) -> None:
        tensor(mib)
        after()

    torch.cuda.empty_cache()
    yield Case("a tensor", 2048, lambda: then(2048, lambda: time.sleep(0.3)))
    yield Case("a small tensor in the cache", 10, lambda: tensor(10))
    yield Case("the large one again", 2048, lambda: tensor(2048))
    yield Case("the user resets the peak", 512, lambda: then(512, torch.cuda.reset_peak_memory_stats))
    yield Case("the user empties the cache", 512, lambda: then(512, torch.cuda.empty_cache))
    yield Case("a tensor and a raw block", 384, lambda: (tensor(256), allocate(128 * MIB)))
    matrix = torch.ones(1024, 1024, device="cuda")
    matrix @ matrix  # loads cuBLAS

    def product_on_a_new_stream() -> object:
        with torch.cuda.stream(torch.cuda.Stream()):
            return matrix @ matrix

    yield Case("a product beside a new cuBLAS workspace", 4, product_on_a_new_stream)


def by_gpuprobe(work: Work) -> float | None:
    with gpuprobe.measure() as usage:
        result = work()
    del result
    return None if usage.added is None else usage.added / MIB


def by_nvitop(work: Work) -> float:
    """At its fastest: the highest memory of each process of ours, less what we had at the start."""
    import nvitop

    root = nvitop.HostProcess(os.getpid())  # the collector loses its root unless someone else refers to it
    collector = nvitop.ResourceMetricCollector(root_pids={root.pid}, interval=0.005)
    start = sum(process.gpu_memory for process in collector.take_snapshots().gpu_processes) / MIB
    with collector(tag="case"):
        result = work()
        metrics = collector.collect()
    del result
    return (
        sum(mib for key, mib in metrics.items() if re.search(r"/pid:.*/gpu_memory \(MiB\)/max$", key)) - start
    )


def by_torch(work: Work) -> float:
    import torch

    torch.cuda.reset_peak_memory_stats()
    start = torch.cuda.memory_allocated()
    work()
    return (torch.cuda.max_memory_allocated() - start) / MIB


def run() -> list[Result]:
    with gpuprobe.measure() as bare:
        allocate(0)
    context_mib = bare.footprint / MIB
    torch = real_torch()
    if torch:
        torch.empty(1, device="cuda")

    def missed(method: Callable[[Work], float | None]) -> tuple[int, list[str]]:
        """The number of cases, and the names of those that `method` gets wrong."""
        cases = itertools.chain(raw_cases(context_mib), torch_cases(torch) if torch else ())
        errors = {case.name: None if (mib := method(case.work)) is None else mib - case.mib for case in cases}
        return len(errors), [
            name for name, error in errors.items() if error is None or not abs(error) <= SLACK
        ]

    count, ours = missed(by_gpuprobe)
    name = f"`added` right, of {count} known pitfalls" + (f" (missed: {', '.join(ours)})" if ours else "")
    row = partial(Result, name, count - len(ours), "cases", f"at least {count - 1}", len(ours) <= 1)
    peers = {NVITOP: has_nvitop() and by_nvitop, "torch's peak counter": torch and by_torch}
    return [row(peer, count - len(missed(method)[1])) for peer, method in peers.items() if method] or [row()]
