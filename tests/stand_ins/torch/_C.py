"""torch's allocator and its counters. PYTORCH_ALLOC_CONF chooses among the three kinds."""

import os
import threading

from caching_pool import CachingPool

from gpuprobe import OutOfMemory

SETTING = os.environ.get("PYTORCH_ALLOC_CONF") or os.environ.get("PYTORCH_CUDA_ALLOC_CONF", "")
ASYNC = "cudaMallocAsync" in SETTING
STEP = 32 * 2**20 if ASYNC else 20 * 2**20 if "expandable_segments:True" in SETTING else 1
COUNTERS = ("allocated_bytes", "active_bytes", "reserved_bytes", "allocation")

_lock = threading.RLock()
capture = None
"""The graph that is being captured."""


class OutOfMemoryError(RuntimeError):
    pass


class Allocator(CachingPool):
    def __init__(self, ordinal):
        super().__init__(ordinal)
        self.blocks = 0
        self.peaks = dict.fromkeys(COUNTERS, 0)
        self.workspace = None

    def now(self):
        return dict(
            zip(COUNTERS, (self.used, self.used, self.reserved, self.blocks * (not ASYNC)), strict=True)
        )

    def grow(self, size):
        try:
            return super().grow(-(-size // STEP) * STEP)
        except OutOfMemory:
            raise OutOfMemoryError(f"CUDA out of memory. Tried to allocate {size / 2**20:.2f} MiB.") from None

    def take(self, size):
        with _lock:
            pointer = super().take(size)
            self.blocks += 1
            self.peaks = {name: max(value, self.peaks[name]) for name, value in self.now().items()}
        return pointer

    def give(self, pointer, size):
        with _lock:
            super().give(pointer, size)
            self.blocks -= 1

    def release(self):
        with _lock:
            super().release()


allocators = {}


def allocator(device):
    if device not in allocators:
        allocators[device] = Allocator(device)
    return allocators[device]


def _touched(device):
    if ASYNC and capture:
        capture.broken = True
    return allocator(device)


def _stats(device):
    pool, nothing = _touched(device), {"current": 0, "peak": 0, "allocated": 0, "freed": 0}
    stats = {"num_ooms": 0, "oversize_allocations": dict(nothing)}
    with _lock:
        now, peaks = pool.now(), pool.peaks
    for name, value in now.items():
        counter = nothing | {"current": value, "peak": peaks[name]}
        stats[name] = {"all": counter, "small_pool": dict(nothing), "large_pool": dict(counter)}
    return stats


def _reset(device):
    pool = _touched(device)
    pool.peaks = dict.fromkeys(COUNTERS, 0) if ASYNC else pool.now()


def _release():
    for pool in allocators.values():
        pool.release()


_cuda_memoryStats = _accelerator_getDeviceStats = _stats
_cuda_resetPeakMemoryStats = _accelerator_resetPeakStats = _reset
_cuda_emptyCache = _accelerator_emptyCache = _release
