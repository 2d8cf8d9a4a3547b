"""Spans around CuPy's default pool. Most begin with a small array, so that the context is there."""

import sys
import threading
import weakref
from unittest import mock

import cupy

import gpuprobe
from program_tools import MIB


def array(mib):
    return cupy.empty(mib * MIB, cupy.uint8)


def passing_arrays(*sizes):
    array(2)
    spans = []
    for mib in sizes:
        with gpuprobe.measure() as usage:
            array(mib)
        spans.append(usage)
    return spans


def array_in_another_thread():
    cupy.empty(1)
    with gpuprobe.measure() as usage:
        thread = threading.Thread(target=array, args=[100])
        thread.start()
        thread.join()
    return usage.added, usage.exact


def array_while_the_pool_cannot_be_read():
    cupy.empty(1)
    with gpuprobe.measure(), mock.patch("cupy.get_default_memory_pool", side_effect=RuntimeError("broken")):
        return cupy.empty((7, MIB)).shape[:1]


def processes_after_torch_used_the_second_gpu():
    from torch_tools import tensor

    with gpuprobe.measure():
        _kept = tensor(4, "cuda:1")
    return [len(gpu.processes) for gpu in gpuprobe.devices()]


def tensor_and_array():
    from torch_tools import tensor

    tensor(2), cupy.empty(1)
    with gpuprobe.measure() as usage:
        tensor(100), array(200)
    return usage.added, usage.exact


def arrays_on_the_second_gpu():
    array(1)
    with cupy.cuda.Device(1):
        array(4096)
    with gpuprobe.measure() as usage:
        with cupy.cuda.Device(1):
            first = array(2048)
        del first  # while the other GPU is current
        array(1)
        with cupy.cuda.Device(1):
            array(1024)
    return [(gpu.added // MIB, gpu.kept, gpu.exact) for gpu in usage.devices.values()]


def arrays_in_own_pools():
    def added(mib):
        with gpuprobe.measure() as usage, cupy.cuda.using_allocator(pool.malloc):
            array(mib)
        return usage.added // MIB, usage.kept

    array(2)
    pool = cupy.cuda.MemoryPool()
    spans = [added(9000), added(8192)]
    part = weakref.ref(pool.malloc(1).mem.pool())
    pool = None
    return spans, part() is None


def arrays_of_an_allocator_that_we_cannot_read():
    array(2)
    cupy.cuda.set_allocator(cupy.cuda.MemoryAsyncPool().malloc)
    spans = []
    for mib in (1024, 512):
        with gpuprobe.measure() as usage:
            array(mib)
        spans.append(usage)
    return spans


def readings_of_the_pool_for_many_arrays():
    """`used_bytes` takes a step for each live array in some versions, so no allocation may call it."""
    calls = []
    _cached = array(64).nbytes
    with gpuprobe.measure() as usage:
        sys.setprofile(lambda frame, event, function: calls.append(frame.f_code.co_name))
        _arrays = [cupy.empty(512, cupy.uint8) for _ in range(1000)]
        sys.setprofile(None)
    return sorted(set(calls) & {"_allocated", "_sizes", "_find_pools"}), usage.added


def arrays_of_pools_that_are_not_read():
    """A pool that is never the allocator, and one over memory that the driver does not charge for."""

    def uncharged(size):
        return cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(1 << 40, size, None, 0), 0)

    array(2)
    pool, managed = cupy.cuda.MemoryPool(), cupy.cuda.MemoryPool(uncharged)
    with gpuprobe.measure() as aside:
        _block = pool.malloc(300 * MIB)
    cupy.cuda.set_allocator(managed.malloc)
    with gpuprobe.measure() as passing:
        array(200)
    with gpuprobe.measure() as freed:
        managed.free_all_blocks()
    return [aside.added // MIB, passing.added // MIB, passing.kept, freed.kept]
