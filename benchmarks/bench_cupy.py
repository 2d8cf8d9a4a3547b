"""What measuring adds to one of CuPy's allocations, with few arrays alive and with many."""

import statistics
import time
from collections.abc import Iterator
from importlib.util import find_spec

from harness import Result

import gpuprobe

CALLS = 20_000


def microseconds(cupy) -> float:
    def batch() -> float:
        start = time.perf_counter()
        for _ in range(CALLS):
            cupy.empty(128, cupy.uint8)
        return 1e6 * (time.perf_counter() - start) / CALLS

    return statistics.median(batch() for _ in range(5))


def run() -> Iterator[Result]:
    if not find_spec("cupy"):
        return
    import cupy

    alone = microseconds(cupy)
    with gpuprobe.measure():
        few = microseconds(cupy) - alone
        _arrays = [cupy.empty(128, cupy.uint8) for _ in range(30_000)]
        many = microseconds(cupy) - alone
    yield Result("added to a CuPy allocation and its free", few, "us", "", True)
    yield Result("the same with 30,000 arrays alive", many, "us", "no more", many < 1.5 * few)
