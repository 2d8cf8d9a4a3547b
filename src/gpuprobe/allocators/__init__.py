"""The frameworks' allocators, which cache memory and so hide its reuse from the driver. One module each."""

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
