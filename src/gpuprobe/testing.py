"""Workloads of known size, for real and simulated GPUs alike. They need no framework."""

import os
import time
import weakref
from types import TracebackType

from gpuprobe import driver
from gpuprobe.errors import InvalidValue
from gpuprobe.units import parse_duration, parse_size

_retained: set[tuple[driver.Cuda, int]] = set()


def _start_context(device: int | str) -> int:
    """Returns the ordinal. As in a framework, a context stays until the process ends."""
    cuda = driver.cuda()
    ordinal = driver.find_ordinal(device, cuda.uuids())
    if (cuda, ordinal) not in _retained:
        cuda.retain(ordinal)
        _retained.add((cuda, ordinal))
    return ordinal


def _free(pid: int, cuda: driver.Cuda, ordinal: int, pointer: int) -> None:
    if pointer and os.getpid() == pid:
        cuda.free(ordinal, pointer)


class Block:
    """Device memory. Like a tensor it goes with its last reference; `free()` or `with` frees it sooner."""

    def __init__(self, size: int, ordinal: int) -> None:
        cuda = driver.cuda()
        self.size, self.ordinal = size, ordinal
        self.pointer = cuda.allocate(ordinal, size) if size else 0
        self._finalizer = weakref.finalize(self, _free, os.getpid(), cuda, ordinal, self.pointer)
        self._finalizer.atexit = False

    def free(self) -> None:
        """Give the memory back now. A second call does nothing."""
        self._finalizer()

    def __enter__(self) -> "Block":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.free()


def allocate(size: int | str, device: int | str = 0) -> Block:
    """Take `size` straight from the driver, or raise OutOfMemory. A size of 0 only makes the context."""
    return Block(parse_size(size), _start_context(device))


def busy(seconds: float | str, duty: float = 1.0, device: int | str = 0) -> None:
    """Keep the GPU working for the share `duty` of `seconds`. Takes 64 MiB meanwhile."""
    if not 0 < duty <= 1:
        raise InvalidValue(f"duty is a share of the time, not {duty!r}; give a number above 0 and up to 1")
    duration = parse_duration(seconds)
    with allocate(driver.SCRATCH, device) as block:
        end = time.monotonic() + duration
        driver.keep_busy(block.ordinal, block.pointer, block.size, duty, lambda: time.monotonic() < end)
