"""torch's caching allocator. This is the only module that touches `torch._C`.

torch has one peak counter per device, and both we and the user read and reset it. Its functions are wrapped
so that each side keeps, across the other's resets, the highs that it has yet to see.
"""

import functools
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from types import ModuleType
from typing import Any

from gpuprobe.pools.base import PoolReading

STATS = ("_cuda_memoryStats", "_accelerator_getDeviceStats")
RESETS = ("_cuda_resetPeakMemoryStats", "_accelerator_resetPeakStats")
RELEASES = ("_cuda_emptyCache", "_accelerator_emptyCache")

Path = tuple[object, ...]


def _counters(stats: dict[Any, Any], path: Path = ()) -> Iterator[tuple[Path, dict[str, int]]]:
    for key, value in stats.items():
        if isinstance(value, dict):
            if "peak" in value:
                yield (*path, key), value
            else:
                yield from _counters(value, (*path, key))


def _highs(stats: dict[str, Any]) -> tuple[int, int]:
    """After a reset, cudaMallocAsync reports a peak of 0 rather than the current value."""
    used, reserved = stats["allocated_bytes"]["all"], stats["reserved_bytes"]["all"]
    return max(used["peak"], used["current"]), max(reserved["peak"], reserved["current"])


def being_compiled() -> bool:
    """Whether torch.compile is tracing the caller. It would trace our edges too, or fail."""
    compiler = sys.modules.get("torch.compiler")
    return (
        compiler is not None
        and hasattr(compiler, "is_dynamo_compiling")
        and compiler.is_dynamo_compiling() is True
    )


class TorchPool:
    def __init__(self) -> None:
        self._torch: Any = None
        self._users_peaks: dict[int, dict[Path, int]] = {}
        self._our_peaks: dict[int, tuple[int, int]] = {}
        self._missed_the_start = False

    def attach(self, edge: Callable[[], None]) -> bool:
        if self._torch is None:
            torch = sys.modules.get("torch")
            if not isinstance(torch, ModuleType) or not hasattr(vars(torch).get("_C"), STATS[0]):
                return False  # absent, a mock, or a CPU build
            if not hasattr(vars(torch).get("cuda"), "is_current_stream_capturing"):
                return False  # half imported
            # Bound now, so that a test which patches them later misleads only itself.
            self._stats, self._reset = getattr(torch._C, STATS[0]), getattr(torch._C, RESETS[0])
            self._started, self._capturing = torch.cuda.is_initialized, torch.cuda.is_current_stream_capturing
            self._torch, self._edge = torch, edge
            self._missed_the_start = self._started()
            for names, wrapper in (
                (STATS, self._user_reads),
                (RESETS, self._user_resets),
                (RELEASES, self._releases),
            ):
                for name in names:
                    self._wrap(name, wrapper)
        return bool(self._started())

    def _wrap(self, name: str, wrapper: Callable[..., Any]) -> None:
        if original := getattr(self._torch._C, name, None):
            wrapped = functools.wraps(original)(lambda *args, **kwargs: wrapper(original, *args, **kwargs))
            setattr(self._torch._C, name, wrapped)

    def _user_reads(self, original: Callable[[int], Any], device: int) -> Any:
        stats = original(device)
        if peaks := self._users_peaks.get(device):
            for path, counter in _counters(stats):
                counter["peak"] = max(counter["peak"], peaks.get(path, 0))
        return stats

    def _user_resets(self, original: Callable[[int], Any], device: int) -> Any:
        if self._started():
            with suppress(RuntimeError):  # a custom allocator keeps no statistics
                self._our_peaks[device] = self._highs_so_far(device, self._stats(device))
        result = original(device)
        self._users_peaks.pop(device, None)
        return result

    def _releases(self, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        self._edge()
        try:
            return original(*args, **kwargs)
        finally:
            self._edge()

    def _highs_so_far(self, device: int, stats: dict[str, Any]) -> tuple[int, int]:
        (used, reserved), (saved_used, saved_reserved) = _highs(stats), self._our_peaks.pop(device, (0, 0))
        return max(used, saved_used), max(reserved, saved_reserved)

    def capturing(self) -> bool:
        return bool(self._capturing())

    def read(self, ordinals: Iterable[int]) -> dict[int, PoolReading]:
        readings = {ordinal: self._read(ordinal) for ordinal in ordinals}
        self._missed_the_start = False
        return readings

    def _read(self, device: int) -> PoolReading:
        stats = self._stats(device)
        now = stats["allocated_bytes"]["all"]["current"], stats["reserved_bytes"]["all"]["current"]
        peak, reserved_peak = self._highs_so_far(device, stats)
        if _highs(stats) != now:
            peaks = self._users_peaks.setdefault(device, {})
            for path, counter in _counters(stats):
                peaks[path] = max(counter["peak"], peaks.get(path, 0))
            self._reset(device)
        return PoolReading(now[0], peak, now[1], reserved_peak, exact=not self._missed_the_start)

    def release_cache(self) -> None:
        self._torch.cuda.empty_cache()
