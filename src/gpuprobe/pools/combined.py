"""All the pools of this process, as one."""

import logging
from collections.abc import Callable

from gpuprobe import driver
from gpuprobe.pools.base import Cache, Pool, PoolReading
from gpuprobe.pools.cupy import CupyPool
from gpuprobe.pools.jax import JaxPool
from gpuprobe.pools.numba import NumbaPool
from gpuprobe.pools.torch import TorchPool
from gpuprobe.pools.unreadable import UnreadablePool
from gpuprobe.signals import interrupts

_EMPTY = PoolReading()


class Pools:
    """There is one per process, since the frameworks' counters and our hooks in them are global."""

    def __init__(self) -> None:
        self._pools: list[Pool] = [TorchPool(), CupyPool(), JaxPool(), NumbaPool(), UnreadablePool()]
        self._at_rest: dict[tuple[Pool, str], PoolReading] = {}
        self.on_release: Callable[[], None] = lambda: None

    def _edge(self) -> None:
        self.on_release()

    def _drop(self, pool: Pool, error: Exception) -> None:
        if interrupts(error):
            raise error
        if pool not in self._pools:
            return
        self._pools = [UnreadablePool(always=True) if other is pool else other for other in self._pools]
        logging.getLogger("gpuprobe").warning(
            "gpuprobe: %s failed (%r); its memory now counts as the driver sees it",
            type(pool).__name__,
            error,
        )

    def active(self) -> list[Pool] | None:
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

    def read(self, active: list[Pool], contexts: dict[int, str]) -> dict[str, PoolReading]:
        """Sums by UUID. Peaks of two pools that both moved may not have coincided, so are not exact."""
        sums: dict[str, PoolReading] = {}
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

    def on_gpu(self, ordinal: int) -> list[Pool]:
        """The pools that may have memory on a GPU. Starts nothing."""
        return (self.active() or []) if ordinal in driver.cuda().contexts() else []

    def cache(self, pool: Pool, ordinal: int) -> Cache:
        try:
            return pool.cache(ordinal)
        except Exception as error:
            self._drop(pool, error)
            return Cache(None)


POOLS = Pools()


def release_caches() -> None:
    """Give the driver back what this process's pools have cached. Starts nothing."""
    active = POOLS.active()
    if active and driver.cuda().contexts():
        POOLS.on_release()
        for pool in active:
            pool.release_cache()
        POOLS.on_release()


def cache_left(ordinal: int) -> list[Cache]:
    """What each pool still has cached on a GPU after `release_caches`."""
    return [POOLS.cache(pool, ordinal) for pool in POOLS.on_gpu(ordinal)]


def fill_caches(ordinal: int) -> list[Callable[[], None]]:
    """Take as much of `cache_left` as can be had. Returns the functions that give it back."""
    return [pool.fill_cache(ordinal) for pool in POOLS.on_gpu(ordinal) if POOLS.cache(pool, ordinal).size]
