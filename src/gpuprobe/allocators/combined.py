"""All the pools of this process, as one."""

import logging
from collections.abc import Callable

from gpuprobe import driver
from gpuprobe._guard import interrupts
from gpuprobe.allocators.base import Allocator, AllocatorReading, Cache
from gpuprobe.allocators.cupy import CupyAllocator
from gpuprobe.allocators.jax import JaxAllocator
from gpuprobe.allocators.numba import NumbaAllocator
from gpuprobe.allocators.torch import TorchAllocator
from gpuprobe.allocators.unreadable import UnreadableAllocator

_EMPTY = AllocatorReading()


class Allocators:
    """There is one per process, since the frameworks' counters and our hooks in them are global."""

    def __init__(self) -> None:
        self._pools: list[Allocator] = [
            TorchAllocator(),
            CupyAllocator(),
            JaxAllocator(),
            NumbaAllocator(),
            UnreadableAllocator(),
        ]
        self._at_rest: dict[tuple[Allocator, str], AllocatorReading] = {}
        self.on_release: Callable[[], None] = lambda: None

    def _edge(self) -> None:
        self.on_release()

    def _drop(self, pool: Allocator, error: Exception) -> None:
        if interrupts(error):
            raise error
        if pool not in self._pools:
            return
        self._pools = [UnreadableAllocator(always=True) if other is pool else other for other in self._pools]
        logging.getLogger("gpuprobe").warning(
            "gpuprobe: %s failed (%r); its memory now counts as the driver sees it",
            type(pool).__name__,
            error,
        )

    def active(self) -> list[Allocator] | None:
        """The pools that may be using a GPU; None while a graph is being captured."""
        active = []
        for pool in self._pools:
            try:
                if pool.attach(self._edge):
                    if pool.capturing():
                        return None
                    active.append(pool)
            except Exception as error:  # a framework's internals moved; the job must go on
                self._drop(pool, error)
        return active

    def read(self, active: list[Allocator], contexts: dict[int, str]) -> dict[str, AllocatorReading]:
        """Sums by UUID. Peaks of two pools that both moved may not have coincided, so are not exact."""
        sums: dict[str, AllocatorReading] = {}
        moved: set[str] = set()
        for pool in active if contexts else ():
            try:
                readings = pool.read(contexts)
            except Exception as error:
                self._drop(pool, error)
                continue
            for ordinal, reading in readings.items():
                uuid = contexts[ordinal]
                if reading != self._at_rest.get((pool, uuid), _EMPTY):
                    self._at_rest[pool, uuid] = reading.at_rest()
                    reading = reading._replace(exact=False) if uuid in moved else reading
                    moved.add(uuid)
                sums[uuid] = sums[uuid].plus(reading) if uuid in sums else reading
        return sums

    def on_gpu(self, ordinal: int) -> list[Allocator]:
        """The pools that may have memory on a GPU. Starts nothing."""
        return (self.active() or []) if ordinal in driver.cuda().contexts() else []

    def cache(self, pool: Allocator, ordinal: int) -> Cache:
        try:
            return pool.cache(ordinal)
        except Exception as error:
            self._drop(pool, error)
            return Cache(None)


ALLOCATORS = Allocators()


def release_caches() -> None:
    """Give the driver back what this process's pools have cached. Starts nothing."""
    active = ALLOCATORS.active()
    if active and driver.cuda().contexts():
        ALLOCATORS.on_release()
        for pool in active:
            pool.release_cache()
        ALLOCATORS.on_release()


def cache_left(ordinal: int) -> list[Cache]:
    """What each pool still has cached on a GPU after `release_caches`."""
    return [ALLOCATORS.cache(pool, ordinal) for pool in ALLOCATORS.on_gpu(ordinal)]


def fill_caches(ordinal: int) -> list[Callable[[], None]]:
    """Take as much of `cache_left` as can be had. Returns the functions that give it back."""
    return [
        pool.fill_cache(ordinal)
        for pool in ALLOCATORS.on_gpu(ordinal)
        if ALLOCATORS.cache(pool, ordinal).size
    ]
