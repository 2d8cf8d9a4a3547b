"""Collects garbage that holds GPU memory, so that no test is charged or credited for another's.

With torch loaded, a full collection takes a tenth of a second. So it is made only where it can matter.
"""

import gc
import time
from collections.abc import Callable

from gpuprobe.units import MIB

_LARGE = 16 * MIB
_TIME_SHARE = 0.05


class Collector:
    """Collects young garbage at once, and old garbage if there is reason to look for it."""

    def __init__(self, *, thorough: bool) -> None:
        """Unless `thorough`, full collections for small amounts take at most a twentieth of the time."""
        self._thorough = thorough
        self._own_collections = self._collections_at_start = 0
        self._next_full = 0.0

    def _promoting_collections(self) -> int:
        """How many collections, other than ours, have moved objects to the oldest generation."""
        return sum(generation["collections"] for generation in gc.get_stats()[1:]) - self._own_collections

    def start_test(self) -> None:
        self._collections_at_start = self._promoting_collections()

    def _collect(self, generation: int) -> None:
        self._own_collections += 1
        gc.collect(generation)

    def after_test(self, left: Callable[[], int]) -> None:
        """`left` gives the bytes that the test has left, on a new reading each time."""
        may_be_old = self._promoting_collections() != self._collections_at_start
        self._collect(1)
        affordable = self._thorough or time.monotonic() >= self._next_full
        if left() >= (1 if may_be_old and affordable else _LARGE):
            self.collect_all()

    def collect_all(self) -> None:
        started = time.monotonic()
        self._collect(2)
        self._next_full = started + (time.monotonic() - started) / _TIME_SHARE
