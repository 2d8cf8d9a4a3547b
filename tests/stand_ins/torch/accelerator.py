from torch import _C, cuda

max_memory_allocated = cuda._reader("allocated_bytes", "peak", "_accelerator_getDeviceStats")


def reset_peak_memory_stats(device=None):
    if cuda.is_initialized():
        _C._accelerator_resetPeakStats(cuda._index(device))


def empty_cache():
    if cuda.is_initialized():
        _C._accelerator_emptyCache()
