"""The frameworks' memory pools, which hide reuse from the driver. One module per framework."""

from gpuprobe.pools.base import Pool, PoolReading
from gpuprobe.pools.combined import POOLS, release_caches

__all__ = ["POOLS", "Pool", "PoolReading", "release_caches"]
