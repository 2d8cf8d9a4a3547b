"""The frameworks' memory pools, which hide reuse from the driver. One module per framework."""

from gpuprobe.pools.base import PoolReading
from gpuprobe.pools.combined import POOLS, release_caches

__all__ = ["POOLS", "PoolReading", "release_caches"]
