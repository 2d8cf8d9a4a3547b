"""Frees GPU memory that only garbage holds, so that no test is charged or credited for another's.

With torch loaded, a full collection takes a tenth of a second. So it is made only where it can matter.
"""

import gc
import time

from gpuprobe.measuring import Span
from gpuprobe.units import MIB
from pytest_gpuprobe.figures import may_have_left

_LARGE = 16 * MIB
"""A leftover of this size always gets a full collection."""
_TIME_SHARE = 0.01
_YOUNG, _ALL = 1, 2
"""Arguments of `gc.collect`."""
_LINGER_STEPS, _LINGER_STEP = 5, 0.05


class GarbageCollector:
    """Collects young garbage at once, and old garbage if there is reason to look for it."""

    def __init__(self, *, thorough: bool) -> None:
        """Full collections for small amounts take at most 1% of the time.

        If `thorough`, there is also one after each test whose own garbage may have grown old.
        """
        self._thorough = thorough
        self._own_collections = 0
        self._collections_at_start = 0
        self._next_full = 0.0

    def start_test(self) -> None:
        """Note that a test begins, so that its objects are young."""
        self._collections_at_start = self._promoting_collections()

    def after_test(self, span: Span, left: int) -> None:
        """Collect what a test has left, which was `left` bytes at the last reading."""
        may_be_old = self._promoting_collections() != self._collections_at_start
        self._collect(_YOUNG)
        affordable = time.monotonic() >= self._next_full
        worth_a_full_collection = 1 if affordable or (self._thorough and may_be_old) else _LARGE
        if left >= worth_a_full_collection and may_have_left(span.usage) >= worth_a_full_collection:
            self.collect_all()

    def collect_all(self) -> None:
        """Make a full collection, and put off the next optional one in proportion to its time."""
        started = time.monotonic()
        self._collect(_ALL)
        self._next_full = started + (time.monotonic() - started) / _TIME_SHARE

    def _collect(self, generation: int) -> None:
        self._own_collections += 1
        gc.collect(generation)

    def _promoting_collections(self) -> int:
        """How many collections, other than this object's, have moved objects to the oldest generation."""
        return sum(generation["collections"] for generation in gc.get_stats()[1:]) - self._own_collections


def wait_for_dead_children(span: Span) -> None:
    """Wait a moment if children have memory left: the driver lists a killed one for some 150 ms more."""
    for _ in range(_LINGER_STEPS):
        if not any(gpu.kept_parts.children > 0 for gpu in span.usage.devices.values()):
            return
        time.sleep(_LINGER_STEP)
