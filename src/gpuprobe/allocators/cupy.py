"""CuPy's memory pools: its default one, and any that the user has made the allocator.

They keep no peak, so a memory hook follows each allocation, at a cost that does not grow with their number.
"""

import gc
import sys
import threading
import weakref
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from gpuprobe import driver
from gpuprobe._guard import Guard
from gpuprobe.allocators.base import UNREADABLE, Allocator, AllocatorReading, Cache, fill


@dataclass(slots=True)
class _Count:
    """One GPU's bytes as the hook has followed them, and their highs, since the previous reading."""

    used: int = 0
    peak: int = 0
    reserved: int = 0


def _pools_by_ordinal(pool: Any) -> tuple[Any, ...]:
    """The parts of a `MemoryPool`, none until its first use.

    Unlike the whole, a part can be read without making its GPU current, and can be referred to weakly.
    """
    return next((each for each in gc.get_referents(pool) if isinstance(each, tuple)), ())


class CupyAllocator(Allocator):
    """CuPy's pools, as one."""

    def __init__(self) -> None:
        self._cupy: Any = None
        self._thread = threading.local()
        self._pools: defaultdict[int, weakref.WeakSet[Any]] = defaultdict(weakref.WeakSet)
        self._counts: defaultdict[int, _Count] = defaultdict(_Count)
        self._ordinals: dict[int, int] = {}
        """By pointer. A block may be freed while another GPU is current."""
        self._filled: Counter[int] = Counter()
        self._hook_errors: list[Exception] = []

    def attach(self, edge: Callable[[], None]) -> bool:
        """Hook into CuPy if it has been imported, and say whether it may be using a GPU."""
        if self._cupy is None:
            cupy = sys.modules.get("cupy")
            if not isinstance(cupy, ModuleType) or "get_default_memory_pool" not in vars(cupy):
                return False  # absent, a mock, or half imported
            self._cupy, self._current = cupy, cupy.cuda.runtime.getDevice
        if self._hook_errors:
            raise self._hook_errors[0]
        if not hasattr(self._thread, "hook"):  # CuPy's hooks apply to the thread that enters them
            self._thread.hook = self._make_hook()
            self._thread.hook.__enter__()
        return True

    def _make_hook(self) -> Any:
        members = {
            "name": "gpuprobe",
            "alloc_postprocess": self._grew,
            "malloc_postprocess": self._allocated,
            "free_postprocess": self._freed,
        }
        return type("PeakHook", (self._cupy.cuda.MemoryHook,), members)()

    def _grew(self, mem_size: int, mem_ptr: int, **details: int) -> None:
        """Runs inside the user's allocation, so a failure is kept for the next reading."""
        if mem_ptr:
            with Guard(self._hook_errors.append):
                self._counts[self._current()].reserved += mem_size
                self._find_pools()

    def _allocated(self, mem_size: int, mem_ptr: int, **details: int) -> None:
        if mem_ptr:  # else the request failed
            # CuPy 14.0 passes the GPU that was current when the pool was made.
            self._ordinals[mem_ptr] = ordinal = self._current()
            count = self._counts[ordinal]
            count.used += mem_size
            if count.used > count.peak:
                count.peak = count.used

    def _freed(self, mem_size: int, mem_ptr: int, device_id: int, **details: int) -> None:
        self._counts[self._ordinals.pop(mem_ptr, device_id)].used -= mem_size

    def _allocator_owner(self) -> object:
        return getattr(self._cupy.cuda.get_allocator(), "__self__", None)

    def _is_plain_pool(self, pool: object) -> bool:
        """One over managed memory is not, since the driver does not charge that to the process."""
        cuda = self._cupy.cuda
        if not isinstance(pool, cuda.MemoryPool):
            return False
        return any(each is cuda.memory._malloc for each in gc.get_referents(pool))

    def _find_pools(self) -> None:
        for pool in (self._cupy.get_default_memory_pool(), self._allocator_owner()):
            if self._is_plain_pool(pool):
                for ordinal, part in enumerate(_pools_by_ordinal(pool)):
                    self._pools[ordinal].add(part)

    def _is_readable(self) -> bool:
        """Whether the allocator is a pool of CuPy's, or none. RMM's and the asynchronous one are not."""
        cuda = self._cupy.cuda
        return self._is_plain_pool(self._allocator_owner()) or cuda.get_allocator() is cuda.memory._malloc

    def read(self, ordinals: Iterable[int]) -> dict[int, AllocatorReading]:
        """A reading of each GPU."""
        self._find_pools()
        readings = {ordinal: self._read(ordinal) for ordinal in ordinals}
        if self._is_readable():
            return readings
        return {ordinal: reading.plus(UNREADABLE) for ordinal, reading in readings.items()}

    def _sizes(self, ordinal: int) -> tuple[int, int]:
        """Used and reserved bytes. Up to CuPy 14.0, this takes a step for each live array."""
        pools = list(self._pools[ordinal])
        return sum(pool.used_bytes() for pool in pools), sum(pool.total_bytes() for pool in pools)

    def _read(self, ordinal: int) -> AllocatorReading:
        used, reserved = self._sizes(ordinal)
        count, self._counts[ordinal] = self._counts[ordinal], _Count(used, used, reserved)
        # Growth that no hook saw came from another thread, or before the hook. A pool grows only on need.
        peak = max(used, count.peak, reserved - count.reserved)
        # `free_all_blocks` cannot be wrapped, and other memory may have taken the cache's place unseen.
        exact = (used, reserved) == (count.used, count.reserved)
        filled = min(used, self._filled[ordinal])
        caveats = ("vanished_cache",) if count.reserved > reserved else ()
        reserved_peak = max(reserved, count.reserved)
        return AllocatorReading(used - filled, peak - filled, reserved, reserved_peak, exact, caveats)

    def release_cache(self) -> None:
        """Give the driver back what CuPy can."""
        self._find_pools()
        for pools in list(self._pools.values()):
            for pool in list(pools):
                pool.free_all_blocks()

    def cache(self, ordinal: int) -> Cache:
        """What CuPy still has cached."""
        used, reserved = self._sizes(ordinal)
        return Cache(reserved - used if self._is_readable() else None, 0, reserved)

    def _take(self, pool: Any, size: int) -> object | None:
        """A block, if the request can be served from the cache."""
        reserved = pool.total_bytes()
        try:
            block: object = pool.malloc(size)
        except self._cupy.cuda.memory.OutOfMemoryError:
            return None
        if pool.total_bytes() <= reserved:
            return block
        del block
        pool.free_all_blocks()
        return None

    def fill_cache(self, ordinal: int) -> Callable[[], None]:
        """Take the cached blocks, and return what gives them back."""
        blocks: list[object] = []

        def take(size: int) -> bool:
            if (block := self._take(pool, size)) is not None:
                blocks.append(block)
            return block is not None

        def give_back() -> None:
            blocks.clear()
            self._filled[ordinal] -= taken

        before, _ = self._sizes(ordinal)
        # Leaving a `Device` block sets the earlier GPU again, which would give that one a context.
        if self._current() in driver.cuda().contexts():
            with self._cupy.cuda.Device(ordinal):
                for pool in list(self._pools[ordinal]):
                    fill(pool.free_bytes(), take)
        taken = self._sizes(ordinal)[0] - before
        self._filled[ordinal] += taken
        return give_back
