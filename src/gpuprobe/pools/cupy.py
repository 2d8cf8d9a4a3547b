"""CuPy's default pool. It keeps no peak, so a memory hook notes one."""

import sys
import threading
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any

from gpuprobe import driver
from gpuprobe.pools.base import PoolReading
from gpuprobe.signals import interrupts


class CupyPool:
    def __init__(self) -> None:
        self._cupy: Any = None
        self._thread = threading.local()
        self._peaks: dict[int, tuple[int, int]] = {}
        self._last: dict[int, PoolReading] = {}
        self._hook_error: Exception | None = None

    def attach(self, edge: Callable[[], None]) -> bool:
        if self._cupy is None:
            cupy = sys.modules.get("cupy")
            if not isinstance(cupy, ModuleType) or "get_default_memory_pool" not in vars(cupy):
                return False  # absent, a mock, or half imported
            self._cupy = cupy
        if self._hook_error:
            raise self._hook_error
        if not hasattr(self._thread, "hook"):  # CuPy's hooks apply to the thread that enters them
            members = {"name": "gpuprobe", "malloc_postprocess": self._allocated}
            self._thread.hook = type("PeakHook", (self._cupy.cuda.MemoryHook,), members)()
            self._thread.hook.__enter__()
        return True

    def _allocated(self, **details: int) -> None:
        """Runs inside the user's allocation, so a failure is kept for the next edge."""
        try:
            self._peaks[details["device_id"]] = self._highs(details["device_id"], *self._sizes())
        except Exception as error:
            if interrupts(error):
                raise
            self._hook_error = error

    def _sizes(self) -> tuple[int, int]:
        pool = self._cupy.get_default_memory_pool()
        return pool.used_bytes(), pool.total_bytes()

    def _highs(self, device: int, used: int, reserved: int) -> tuple[int, int]:
        peak, reserved_peak = self._peaks.get(device, (0, 0))
        return max(peak, used), max(reserved_peak, reserved)

    def _reachable(self, ordinals: list[int]) -> list[int]:
        """Leaving a `Device` block sets the earlier device again, which would give that one a context.

        So would the user's own blocks: while the current device has none, this thread has not used CuPy.
        """
        return ordinals if self._cupy.cuda.runtime.getDevice() in ordinals else []

    def capturing(self) -> bool:
        return False

    def read(self, ordinals: Iterable[int]) -> dict[int, PoolReading]:
        ordinals = list(ordinals)
        unchanged = {ordinal: self._last[ordinal].at_rest() for ordinal in ordinals if ordinal in self._last}
        return unchanged | {ordinal: self._read(ordinal) for ordinal in self._reachable(ordinals)}

    def _read(self, device: int) -> PoolReading:
        with self._cupy.cuda.Device(device):
            used, reserved = self._sizes()
        # Growth that no hook saw came from another thread, or before the hook. A pool grows only on need.
        unseen = reserved - max(
            self._last.get(device, PoolReading()).reserved, self._peaks.get(device, (0, 0))[1]
        )
        peak, reserved_peak = self._highs(device, max(used, unseen), reserved)
        self._peaks[device] = used, reserved
        # `free_all_blocks` cannot be wrapped, and unpooled memory may have taken the cache's place unseen.
        exact = unseen <= 0 and reserved == reserved_peak
        self._last[device] = PoolReading(used, peak, reserved, reserved_peak, exact)
        return self._last[device]

    def release_cache(self) -> None:
        for ordinal in self._reachable(list(driver.cuda().contexts())):
            with self._cupy.cuda.Device(ordinal):
                self._cupy.get_default_memory_pool().free_all_blocks()
