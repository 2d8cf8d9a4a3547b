"""Libraries that cache GPU memory, and whose allocators we cannot read."""

import sys
from collections.abc import Callable, Iterable

from gpuprobe.allocators.base import UNREADABLE, Allocator, AllocatorReading, Cache


def _tensorflow_has_a_gpu() -> bool:
    """Other libraries import TensorFlow and never start it. Its public functions would."""
    context = getattr(sys.modules.get("tensorflow.python.eager.context"), "_context", None)
    gpus = getattr(context, "_num_gpus", 0)
    return isinstance(gpus, int) and gpus > 0


class UnreadableAllocator(Allocator):
    """Says only that such a library is there. It also takes the place of an allocator that has failed."""

    def __init__(self, *, always: bool = False) -> None:
        self._always = always

    def attach(self, edge: Callable[[], None]) -> bool:
        """Whether such a library may be using a GPU."""
        return self._always or sys.modules.get("rmm") is not None or _tensorflow_has_a_gpu()

    def read(self, ordinals: Iterable[int]) -> dict[int, AllocatorReading]:
        """For each GPU, only that memory may be reused unseen."""
        return dict.fromkeys(ordinals, UNREADABLE)

    def cache(self, ordinal: int) -> Cache:
        """Its size is unknown."""
        return Cache(None)
