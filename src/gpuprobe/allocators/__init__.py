"""The frameworks' memory pools, which hide reuse from the driver. One module per framework."""

from gpuprobe.allocators.base import Allocator, AllocatorReading
from gpuprobe.allocators.combined import ALLOCATORS, cache_left, fill_caches, release_caches
from gpuprobe.allocators.torch import being_compiled

__all__ = [
    "ALLOCATORS",
    "Allocator",
    "AllocatorReading",
    "being_compiled",
    "cache_left",
    "fill_caches",
    "release_caches",
]
