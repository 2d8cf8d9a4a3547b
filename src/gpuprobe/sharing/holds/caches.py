"""Fills the caches that allocators cannot give back, so that `leave=` leaves no more than it says."""

from collections.abc import Callable

from gpuprobe.allocators import cache_left, fill_caches, release_caches
from gpuprobe.measuring import holding
from gpuprobe.sharing.holds.blocks import ROOM_FOR_A_CONTEXT


class FilledCaches:
    """The parts of this process's caches on one GPU that a hold has taken."""

    def __init__(self, ordinal: int, uuid: str) -> None:
        self._ordinal = ordinal
        self._uuid = uuid
        self._give_backs: list[Callable[[], None]] = []

    def fill(self) -> None:
        """Release what can be released, and take as much of the rest as can be had."""
        release_caches()
        with holding(self._uuid):
            self._give_backs += fill_caches(self._ordinal)

    def unfilled(self, memory_beside_the_hold: Callable[[], int]) -> tuple[int, int]:
        """The least and the most that is still cached.

        An allocator that does not say may have cached all of this process's memory that nothing explains.
        """
        caches = cache_left(self._ordinal)
        known = sum(cache.size or 0 for cache in caches)
        if all(cache.size is not None for cache in caches):
            return known, known
        explained = sum(cache.reserved for cache in caches) + ROOM_FOR_A_CONTEXT
        return known, known + max(0, memory_beside_the_hold() - explained)

    def give_back(self) -> None:
        """Undo `fill`."""
        if not self._give_backs:
            return
        with holding(self._uuid):
            while self._give_backs:
                self._give_backs.pop()()
