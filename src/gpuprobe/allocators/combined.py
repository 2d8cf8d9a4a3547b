"""All the allocators of this process, as one."""

from collections.abc import Callable, Mapping
from functools import partial

from msgspec import structs

from gpuprobe import driver
from gpuprobe._guard import Guard, warn
from gpuprobe.allocators.base import Allocator, AllocatorReading, Cache
from gpuprobe.allocators.cupy import CupyAllocator
from gpuprobe.allocators.jax import JaxAllocator
from gpuprobe.allocators.numba import NumbaAllocator
from gpuprobe.allocators.torch import TorchAllocator
from gpuprobe.allocators.unreadable import UnreadableAllocator

_EMPTY = AllocatorReading()


class Allocators:
    """There is one per process, since the frameworks' counters and our hooks in them are global."""

    def __init__(self, allocators: list[Allocator]) -> None:
        self._allocators = allocators
        self._at_rest: dict[tuple[Allocator, str], AllocatorReading] = {}
        self.around_release: Callable[[], None] = lambda: None
        """Called before and after a cache is given back, after which other memory may take its place."""

    def _around_release(self) -> None:
        self.around_release()

    def _drop(self, allocator: Allocator, error: Exception) -> None:
        """A framework's internals have moved. The job must go on."""
        if allocator not in self._allocators:
            return
        unreadable = UnreadableAllocator(always=True)
        self._allocators = [unreadable if other is allocator else other for other in self._allocators]
        warn(f"{type(allocator).__name__} failed ({error!r}); its memory now counts as the driver sees it")

    def active(self) -> list[Allocator] | None:
        """The allocators that may be using a GPU; None while a graph is being captured."""
        active = []
        with Guard(lambda error: self._drop(allocator, error)):
            for allocator in self._allocators:
                if allocator.attach(self._around_release):
                    if allocator.capturing():
                        return None
                    active.append(allocator)
            return active
        return self.active()  # without the one that failed

    def _read_one(self, allocator: Allocator, contexts: Mapping[int, str]) -> dict[int, AllocatorReading]:
        with Guard(partial(self._drop, allocator)):
            return allocator.read(contexts)
        return {}

    def read(self, active: list[Allocator], contexts: Mapping[int, str]) -> dict[str, AllocatorReading]:
        """Sums by UUID. Peaks of two allocators that both moved may not have coincided, so are not exact."""
        sums: dict[str, AllocatorReading] = {}
        moved: set[str] = set()
        for allocator in active if contexts else ():
            for ordinal, reading in self._read_one(allocator, contexts).items():
                uuid = contexts[ordinal]
                if reading != self._at_rest.get((allocator, uuid), _EMPTY):
                    self._at_rest[allocator, uuid] = reading.at_rest()
                    if uuid in moved:
                        reading = structs.replace(reading, exact=False)
                    moved.add(uuid)
                sums[uuid] = sums[uuid].plus(reading) if uuid in sums else reading
        return sums

    def on_gpu(self, ordinal: int) -> list[Allocator]:
        """The allocators that may have memory on a GPU. Starts nothing."""
        if ordinal not in driver.cuda().contexts():
            return []
        return self.active() or []

    def cache(self, allocator: Allocator, ordinal: int) -> Cache:
        """What an allocator has cached on a GPU. The size is unknown if it cannot be read."""
        with Guard(partial(self._drop, allocator)):
            return allocator.cache(ordinal)
        return Cache(None)


ALLOCATORS = Allocators(
    [TorchAllocator(), CupyAllocator(), JaxAllocator(), NumbaAllocator(), UnreadableAllocator()]
)


def release_caches() -> None:
    """Give the driver back what this process's allocators have cached. Starts nothing."""
    active = ALLOCATORS.active()
    if active and driver.cuda().contexts():
        ALLOCATORS.around_release()
        for allocator in active:
            allocator.release_cache()
        ALLOCATORS.around_release()


def cache_left(ordinal: int) -> list[Cache]:
    """What each allocator still has cached on a GPU after `release_caches`."""
    return [ALLOCATORS.cache(allocator, ordinal) for allocator in ALLOCATORS.on_gpu(ordinal)]


def fill_caches(ordinal: int) -> list[Callable[[], None]]:
    """Take as much of `cache_left` as can be had. Returns the functions that give it back."""
    cached = [each for each in ALLOCATORS.on_gpu(ordinal) if ALLOCATORS.cache(each, ordinal).size]
    return [allocator.fill_cache(ordinal) for allocator in cached]
