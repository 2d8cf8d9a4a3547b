from contextlib import contextmanager

from gpuprobe import DriverError, driver
from torch import _C

OutOfMemoryError = _C.OutOfMemoryError
_initialized, _device = False, 0


def device_count():
    try:
        return len(driver.cuda().uuids())
    except DriverError:
        return 0


def is_available():
    return device_count() > 0


def is_initialized():
    return _initialized


def init():
    global _initialized
    driver.cuda().uuids()
    _initialized = True


def _index(device):
    number = str(device).removeprefix("cuda").removeprefix(":")
    return _device if device is None or not number else int(number)


def set_device(device):
    global _device
    _device = _index(device)
    synchronize()


def current_device():
    init()
    return _device


def synchronize(device=None):
    init()
    _C.allocator(_index(device)).start()


def _reader(counter, key, stats="_cuda_memoryStats"):
    def read(device=None):
        return getattr(_C, stats)(_index(device))[counter]["all"][key] if _initialized else 0

    return read


memory_allocated = _reader("allocated_bytes", "current")
max_memory_allocated = _reader("allocated_bytes", "peak")
memory_reserved = _reader("reserved_bytes", "current")
max_memory_reserved = _reader("reserved_bytes", "peak")


def memory_stats_as_nested_dict(device=None):
    return _C._cuda_memoryStats(_index(device)) if _initialized else {}


def reset_peak_memory_stats(device=None):
    init()
    _C._cuda_resetPeakMemoryStats(_index(device))


def empty_cache():
    if _initialized:
        _C._cuda_emptyCache()


def is_current_stream_capturing():
    return _C.capture is not None


class CUDAGraph:
    broken = False


@contextmanager
def graph(captured):
    synchronize()
    empty_cache()
    _C.capture = captured
    try:
        yield
    finally:
        _C.capture = None
    if captured.broken:
        raise RuntimeError("CUDA error: operation failed due to a previous error during capture")
