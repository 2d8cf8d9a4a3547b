"""Numba has no pool, but puts its frees off until ten are due. Until then, that memory is a cache."""

import sys
from collections.abc import Callable, Iterable
from typing import Any

from gpuprobe.allocators.base import Allocator, AllocatorReading


def _pending_frees() -> dict[int, Any]:
    """Numba's queues, by ordinal. Its public functions would make a context."""
    driver = getattr(sys.modules.get("numba.cuda.cudadrv.driver"), "driver", None)
    devices = vars(driver).get("devices") if driver else None
    if not isinstance(devices, dict):  # absent, a mock, or half imported
        return {}
    contexts = {ordinal: device.primary_context for ordinal, device in list(devices.items())}
    managers = {ordinal: context.memory_manager for ordinal, context in contexts.items() if context}
    return {
        ordinal: each.deallocations for ordinal, each in managers.items() if hasattr(each, "deallocations")
    }


class NumbaAllocator(Allocator):
    """Numba's queue of frees. What Numba has in use is left to the driver's samples."""

    def __init__(self) -> None:
        self._previous: dict[int, int] = {}

    def attach(self, edge: Callable[[], None]) -> bool:
        """Whether Numba may be using a GPU."""
        return "numba.cuda" in sys.modules

    def read(self, ordinals: Iterable[int]) -> dict[int, AllocatorReading]:
        """A reading of each GPU."""
        wanted, readings = set(ordinals), {}
        for ordinal, queue in _pending_frees().items():
            if ordinal in wanted:
                # What has joined the queue since the previous reading was in use until then.
                readings[ordinal] = AllocatorReading(0, 0, queue._size, self._previous.get(ordinal, 0))
                self._previous[ordinal] = queue._size
        return readings

    def release_cache(self) -> None:
        """Give the driver back what Numba can."""
        for queue in _pending_frees().values():
            queue.clear()
