"""The frameworks' memory pools, which hide reuse from the driver. One module per framework."""

from gpuprobe.pools.base import Pool, PoolReading
from gpuprobe.pools.combined import POOLS, cache_left, fill_caches, release_caches
from gpuprobe.pools.torch import being_compiled

__all__ = ["POOLS", "Pool", "PoolReading", "being_compiled", "cache_left", "fill_caches", "release_caches"]
