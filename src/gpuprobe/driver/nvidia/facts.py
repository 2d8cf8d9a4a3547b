"""The numbers and library names that hold for NVIDIA's driver, and for the simulator that imitates it."""

from collections.abc import Collection

from gpuprobe import _process
from gpuprobe.units import MIB

PAGE = 2 * MIB
"""The driver hands out and reports memory in steps of this size."""

TICK = 0.2
"""Seconds between the driver's load readings."""

CUDA_LIBRARY = "libcuda.so.1"

_CUDA_FILE = b"libcuda.so"
_DRIVER_FILES = (b"libcuda", b"nvidia")
"""Parts of the names of the driver's libraries and device files."""

_GPU_OVERHEAD = 64 * MIB
"""A GPU uses a few MiB that belong to no process. More than this means hidden neighbours."""
_CONTEXT_OVERHEAD = 12 * MIB
"""A context costs the GPU about 9 MiB that are charged to no process, and each further one may too."""


def whole_pages(size: int) -> int:
    """`size` rounded up to what the driver charges for it."""
    return -(-size // PAGE) * PAGE


def unexplained(used: int, sizes: Collection[int | None]) -> int:
    """What a GPU uses beyond the `sizes` of its processes, unless the driver's own overhead explains it."""
    rest = used - sum(filter(None, sizes))
    overhead = _GPU_OVERHEAD + _CONTEXT_OVERHEAD * len(sizes)
    return rest if rest > overhead else 0


def is_loaded_in(pid: int) -> bool:
    """Whether a process may be on a GPU: false only if its mappings can be read and show no driver."""
    mappings = _process.mappings(pid)
    if not mappings:
        return True
    return any(name in mappings for name in _DRIVER_FILES)


def uses_cuda(pid: int) -> bool:
    """Whether a process is seen to have loaded the CUDA driver."""
    return _CUDA_FILE in _process.mappings(pid)
