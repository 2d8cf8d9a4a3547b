"""Shares torch's peak counters with the user.

torch has one set of peaks per GPU, and both we and the user read and reset it. Its functions are wrapped so
that each side keeps, across the other's resets, the highs that it has yet to see.
"""

import functools
from collections.abc import Callable, Iterator
from contextlib import suppress
from operator import getitem
from typing import Any, NamedTuple

STATS = ("_cuda_memoryStats", "_accelerator_getDeviceStats")
RESETS = ("_cuda_resetPeakMemoryStats", "_accelerator_resetPeakStats")
RELEASES = ("_cuda_emptyCache", "_accelerator_emptyCache")
PRIVATE_POOLS = "reserved_bytes_by_private_pools"

Stats = dict[Any, Any]
Path = tuple[object, ...]
_MAX_UNMERGED = 32


class Counters(NamedTuple):
    """The few of torch's statistics that we need. The peaks are since our previous reading."""

    allocated: int
    allocated_peak: int
    reserved: int
    reserved_peak: int
    frees: int
    retries: int
    """How often the driver has refused torch memory."""


def wrap(owner: object, name: str, wrapper: Callable[..., Any]) -> None:
    """Have calls of a function, if there is one, go to `wrapper` with the original as first argument."""
    if original := getattr(owner, name, None):
        wrapped = functools.wraps(original)(lambda *args, **kwargs: wrapper(original, *args, **kwargs))
        setattr(owner, name, wrapped)


def _with_peaks(stats: Stats, path: Path = ()) -> Iterator[tuple[Path, dict[str, int]]]:
    """Every counter that has a peak, however deep it lies."""
    for key, value in stats.items():
        if isinstance(value, dict):
            if "peak" in value:
                yield (*path, key), value
            else:
                yield from _with_peaks(value, (*path, key))


class _UsersPeaks:
    """The peaks of one GPU that our resets have taken from the user."""

    def __init__(self) -> None:
        self._highest: dict[Path, int] = {}
        self._paths: list[Path] = []
        self._private_pools: list[object] = []
        """They come and go, and so do their counters."""
        self._unmerged: list[list[int]] = []

    def save(self, stats: Stats) -> None:
        """This runs at most readings, so it only copies the numbers, and merges many at once."""
        if not self._paths or list(stats.get(PRIVATE_POOLS, ())) != self._private_pools:
            self._merge()
            self._paths = [path for path, _ in _with_peaks(stats)]
            self._private_pools = list(stats.get(PRIVATE_POOLS, ()))
        self._unmerged.append([functools.reduce(getitem, path, stats)["peak"] for path in self._paths])
        if len(self._unmerged) >= _MAX_UNMERGED:
            self._merge()

    def _merge(self) -> None:
        rows, self._unmerged = self._unmerged, []
        for path, column in zip(self._paths, zip(*rows, strict=True), strict=False):
            self._highest[path] = max(self._highest.get(path, 0), *column)

    def restore(self, stats: Stats) -> None:
        """Raise the peaks in `stats` to what they would be without our resets."""
        self._merge()
        for path, counter in _with_peaks(stats):
            counter["peak"] = max(counter["peak"], self._highest.get(path, 0))


class SharedCounters:
    """Reads and resets torch's counters, unseen by the user. Making one wraps torch's functions for good."""

    def __init__(self, torch: Any) -> None:
        # Bound now, so that a test which patches them later misleads only itself.
        self.stats: Callable[[int], Stats] = getattr(torch._C, STATS[0])
        self._reset = getattr(torch._C, RESETS[0])
        self._started = torch.cuda.is_initialized
        self._users_peaks: dict[int, _UsersPeaks] = {}
        self._our_peaks: dict[int, tuple[int, int]] = {}
        for name in STATS:
            wrap(torch._C, name, self._user_reads)
        for name in RESETS:
            wrap(torch._C, name, self._user_resets)

    def _user_reads(self, original: Callable[[int], Stats], ordinal: int) -> Stats:
        stats = original(ordinal)
        if peaks := self._users_peaks.get(ordinal):
            peaks.restore(stats)
        return stats

    def _user_resets(self, original: Callable[[int], Any], ordinal: int) -> Any:
        if self._started():
            with suppress(RuntimeError):  # a custom allocator keeps no statistics
                counters = self._with_our_peaks(ordinal, self.stats(ordinal))
                self._our_peaks[ordinal] = counters.allocated_peak, counters.reserved_peak
        result = original(ordinal)
        self._users_peaks.pop(ordinal, None)
        return result

    def _with_our_peaks(self, ordinal: int, stats: Stats) -> Counters:
        """After a reset, cudaMallocAsync reports a peak of 0 rather than the current value."""
        allocated, reserved = stats["allocated_bytes"]["all"], stats["reserved_bytes"]["all"]
        allocated_peak, reserved_peak = self._our_peaks.pop(ordinal, (0, 0))
        return Counters(
            allocated["current"],
            max(allocated["current"], allocated["peak"], allocated_peak),
            reserved["current"],
            max(reserved["current"], reserved["peak"], reserved_peak),
            stats["allocation"]["all"]["freed"],
            stats["num_alloc_retries"],
        )

    def read(self, ordinal: int) -> Counters:
        """The counters now. The next reading's peaks start here."""
        stats = self.stats(ordinal)
        counters = self._with_our_peaks(ordinal, stats)
        if counters.allocated_peak > counters.allocated or counters.reserved_peak > counters.reserved:
            if ordinal not in self._users_peaks:
                self._users_peaks[ordinal] = _UsersPeaks()
            self._users_peaks[ordinal].save(stats)
            self._reset(ordinal)
        return counters
