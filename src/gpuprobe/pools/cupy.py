"""CuPy's default pool. It keeps no peak, so a memory hook notes one."""

import sys
import threading
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from gpuprobe import driver
from gpuprobe.pools.base import PoolReading


class CupyPool:
    def __init__(self) -> None:
        self._cupy: Any = None
        self._thread = threading.local()
        self._peaks: dict[int, tuple[int, int]] = {}
        self._reserved: dict[int, int] = {}

    def attach(self, edge: Callable[[], None]) -> bool:
        if self._cupy is None:
            if not hasattr(sys.modules.get("cupy"), "get_default_memory_pool"):
                return False
            self._cupy = sys.modules["cupy"]
        if not hasattr(self._thread, "hook"):  # CuPy's hooks apply to the thread that enters them

            def allocated(hook: object, *, device_id: int, **details: object) -> None:
                self._peaks[device_id] = self._highs(device_id, *self._sizes())

            members = {"name": "gpuprobe", "malloc_postprocess": allocated}
            self._thread.hook = type("PeakHook", (self._cupy.cuda.MemoryHook,), members)()
            self._thread.hook.__enter__()
        return True

    def _sizes(self) -> tuple[int, int]:
        pool = self._cupy.get_default_memory_pool()
        return pool.used_bytes(), pool.total_bytes()

    def _highs(self, device: int, used: int, reserved: int) -> tuple[int, int]:
        peak, reserved_peak = self._peaks.get(device, (0, 0))
        return max(peak, used), max(reserved_peak, reserved)

    def _on(self, ordinal: int) -> AbstractContextManager[object]:
        return self._cupy.cuda.Device(ordinal) if len(driver.cuda().uuids()) > 1 else nullcontext()

    def capturing(self) -> bool:
        return False

    def read(self, ordinals: Iterable[int]) -> dict[int, PoolReading]:
        return {ordinal: self._read(ordinal) for ordinal in ordinals}

    def _read(self, device: int) -> PoolReading:
        with self._on(device):
            used, reserved = self._sizes()
        # Growth that no hook saw came from another thread, or before the hook. A pool grows only on need.
        unseen = reserved - max(self._reserved.get(device, 0), self._peaks.get(device, (0, 0))[1])
        peak, reserved_peak = self._highs(device, max(used, unseen), reserved)
        self._peaks[device], self._reserved[device] = (used, reserved), reserved
        return PoolReading(used, peak, reserved, reserved_peak, exact=unseen <= 0)

    def release_cache(self) -> None:
        for ordinal in driver.cuda().contexts():
            with self._on(ordinal):
                self._cupy.get_default_memory_pool().free_all_blocks()
