"""JAX's allocator. Its peaks cannot be reset, so a peak is exact only when it is a new high."""

import sys
from collections.abc import Callable, Iterable

from gpuprobe.allocators.base import Allocator, AllocatorReading, Cache, Caveat

Stats = dict[str, int]


def _high(name: str, before: Stats, now: Stats) -> int:
    """A counter's highest value between two readings, or the most that is known of it."""
    if now.get(f"peak_{name}", 0) > before.get(f"peak_{name}", 0):
        return now[f"peak_{name}"]
    return max(now.get(name, 0), before.get(name, 0))


def reading_from(before: Stats, now: Stats) -> AllocatorReading:
    """What happened between two results of `memory_stats()`. Under `cuda_async` they have no `pool_bytes`."""
    peak = _high("bytes_in_use", before, now)
    allocated = "num_allocs" not in now or now["num_allocs"] != before.get("num_allocs", 0)
    unseen = now["peak_bytes_in_use"] - peak if allocated else 0
    caveats: tuple[Caveat, ...] = ("unreported_cache",) if "pool_bytes" not in now and now != before else ()
    reserved, reserved_peak = now.get("pool_bytes", 0), _high("pool_bytes", before, now)
    return AllocatorReading(now["bytes_in_use"], peak, reserved, reserved_peak, not caveats, caveats, unseen)


class JaxAllocator(Allocator):
    """JAX's allocator, which can neither give its cache back nor have it filled."""

    def __init__(self) -> None:
        self._previous: dict[int, Stats] = {}

    def attach(self, edge: Callable[[], None]) -> bool:
        """Whether JAX may be using a GPU."""
        # Asking JAX for its devices before it has started would create a context.
        started = getattr(sys.modules.get("jax._src.xla_bridge"), "backends_are_initialized", None)
        return bool(started and started() is True)

    def _stats(self, ordinals: Iterable[int]) -> dict[int, Stats]:
        """The `platform` allocator has none, and there the driver sees every allocation."""
        wanted, found = set(ordinals), {}
        for position, device in enumerate(sys.modules["jax"].local_devices()):
            ordinal = getattr(device, "local_hardware_id", position)
            if device.platform in ("gpu", "cuda") and ordinal in wanted and (stats := device.memory_stats()):
                found[ordinal] = dict(stats)
        return found

    def read(self, ordinals: Iterable[int]) -> dict[int, AllocatorReading]:
        """A reading of each GPU."""
        found = self._stats(ordinals)
        readings = {
            ordinal: reading_from(self._previous.get(ordinal, {}), found[ordinal]) for ordinal in found
        }
        self._previous |= found
        return readings

    def cache(self, ordinal: int) -> Cache:
        """What JAX still has cached."""
        stats = self._stats([ordinal]).get(ordinal)
        if not stats or "pool_bytes" not in stats:
            return Cache(None, 0, stats["bytes_in_use"]) if stats else Cache()
        free = stats["pool_bytes"] - stats["bytes_in_use"]
        return Cache(free, stats.get("largest_free_block_bytes") or free, stats["pool_bytes"])
