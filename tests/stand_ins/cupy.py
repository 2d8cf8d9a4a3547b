"""A stand-in for CuPy. Its pool answers for the current device, has no peak, and calls the thread's hooks."""

import functools
import threading
from types import SimpleNamespace

from caching_pool import Array, CachingPool

from gpuprobe import driver

uint8, float32 = 1, 4


class _Thread(threading.local):
    def __init__(self):
        self.device, self.hooks = 0, {}


_thread = _Thread()


class MemoryHook:
    name = "MemoryHook"

    def __enter__(self):
        if self.name in _thread.hooks:
            raise KeyError(f"memory hook {self.name} already exists")
        _thread.hooks[self.name] = self
        return self

    def __exit__(self, *error):
        del _thread.hooks[self.name]

    def alloc_postprocess(self, **details):
        pass

    malloc_postprocess = free_postprocess = alloc_postprocess


class Device:
    def __init__(self, device=None):
        self.id = _thread.device if device is None else device

    def __enter__(self):
        self._before, _thread.device = _thread.device, self.id
        return self

    def __exit__(self, *error):
        if self._before != self.id:
            _pool_of(self._before).start()  # as cudaSetDevice does, since CUDA 12
        _thread.device = self._before


class _DevicePool(CachingPool):
    def take(self, size):
        pointer = 0
        try:
            return (pointer := super().take(size))
        finally:
            for hook in _thread.hooks.values():
                hook.malloc_postprocess(
                    device_id=self.ordinal, size=size, mem_size=size, mem_ptr=pointer, pmem_id=0
                )


_pool_of = functools.cache(_DevicePool)


class MemoryPool:
    def _pool(self):
        driver.cuda().uuids()  # reading the pool starts the driver, but makes no context
        return _pool_of(_thread.device)

    def used_bytes(self):
        return self._pool().used

    def total_bytes(self):
        return self._pool().reserved

    def free_all_blocks(self):
        self._pool().release()


get_default_memory_pool = functools.cache(MemoryPool)
runtime = SimpleNamespace(getDevice=lambda: _thread.device, getDeviceCount=lambda: len(driver.cuda().uuids()))
cuda = SimpleNamespace(MemoryHook=MemoryHook, Device=Device, runtime=runtime)


def empty(shape, dtype=float32):
    return Array(_pool_of(_thread.device), shape, dtype)


zeros = ones = empty
