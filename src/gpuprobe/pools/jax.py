"""JAX's allocator. Its peaks cannot be reset, so a peak is exact only when it is a new high."""

import sys
from collections.abc import Callable, Iterable
from typing import Any

from gpuprobe.pools.base import PoolReading


class JaxPool:
    def __init__(self) -> None:
        self._previous: dict[int, dict[str, int]] = {}

    def attach(self, edge: Callable[[], None]) -> bool:
        # Asking JAX for its devices before it has started would create a context.
        started = getattr(sys.modules.get("jax._src.xla_bridge"), "backends_are_initialized", None)
        return bool(started and started() is True)

    def capturing(self) -> bool:
        return False

    def read(self, ordinals: Iterable[int]) -> dict[int, PoolReading]:
        wanted, readings = set(ordinals), {}
        for position, device in enumerate(sys.modules["jax"].local_devices()):
            ordinal = getattr(device, "local_hardware_id", position)
            stats = (
                device.memory_stats() if device.platform in ("gpu", "cuda") and ordinal in wanted else None
            )
            if stats and "pool_bytes" in stats:  # without a pool, the driver sees every allocation
                readings[ordinal] = self._read(ordinal, stats)
        return readings

    def _read(self, ordinal: int, stats: dict[str, Any]) -> PoolReading:
        before, self._previous[ordinal] = self._previous.get(ordinal, {}), dict(stats)

        def high(name: str) -> tuple[int, bool]:
            if stats[f"peak_{name}"] > before.get(f"peak_{name}", 0):
                return stats[f"peak_{name}"], True
            return max(stats[name], before.get(name, 0)), False

        peak, new_high = high("bytes_in_use")
        unused = "num_allocs" in stats and stats["num_allocs"] == before.get("num_allocs", 0)
        return PoolReading(
            stats["bytes_in_use"], peak, stats["pool_bytes"], high("pool_bytes")[0], new_high or unused
        )

    def release_cache(self) -> None:
        """JAX cannot give its pool back."""
