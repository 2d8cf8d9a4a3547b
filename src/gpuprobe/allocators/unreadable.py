"""Libraries that cache GPU memory, and whose allocators we cannot read."""

import sys
from collections.abc import Callable, Iterable

from gpuprobe.allocators.base import UNREADABLE, Allocator, AllocatorReading, Cache

_MODULES = ("tensorflow", "rmm")


class UnreadableAllocator(Allocator):
    """Says only that such a library is there. It also takes the place of an allocator that has failed."""

    def __init__(self, *, always: bool = False) -> None:
        self._always = always

    def attach(self, edge: Callable[[], None]) -> bool:
        """Whether such a library may be using a GPU."""
        return self._always or not sys.modules.keys().isdisjoint(_MODULES)

    def read(self, ordinals: Iterable[int]) -> dict[int, AllocatorReading]:
        """A reading of each GPU."""
        return dict.fromkeys(ordinals, UNREADABLE)

    def cache(self, ordinal: int) -> Cache:
        """What such a library still has cached."""
        return Cache(None)
