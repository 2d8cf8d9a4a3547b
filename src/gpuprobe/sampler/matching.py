"""Finds the job's own row where the driver lists the host's PIDs."""

import random
from collections.abc import Callable, Mapping

from gpuprobe import driver
from gpuprobe.errors import GPUProbeError

ListSizes = Callable[[], Mapping[int, int]]


def _rows_that_move(ordinal: int, size: int, list_sizes: ListSizes) -> set[int]:
    cuda, before = driver.cuda(), list_sizes()
    pointer = cuda.allocate(ordinal, size)
    try:
        during = list_sizes()
    finally:
        cuda.free(ordinal, pointer)
    return {pid for pid in before if during.get(pid) == before[pid] + size}


def find_own_pid(ordinal: int, list_sizes: ListSizes) -> int | None:
    """Allocate and free two random sizes, and see whose row moves by just that much both times."""
    sizes = random.SystemRandom().sample(range(driver.PAGE, 32 * driver.PAGE, driver.PAGE), 2)
    try:
        driver.cuda().retain(ordinal)
        try:
            first, second = (_rows_that_move(ordinal, size, list_sizes) for size in sizes)
        finally:
            driver.cuda().release(ordinal)
    except GPUProbeError:
        return None
    found = first & second
    return found.pop() if len(found) == 1 else None
