"""CuPy's own view of the stand-in driver."""

import cupy

from program_tools import MIB


def runs_out_of_memory():
    try:
        cupy.empty(2**40, cupy.uint8)
    except cupy.cuda.memory.OutOfMemoryError:
        return True
    return False


def second_gpu():
    with cupy.cuda.Device(1) as device, cupy.cuda.Stream() as stream:
        before, _ = cupy.cuda.runtime.memGetInfo()
        array = cupy.zeros(100 * MIB, cupy.uint8)
        stream.synchronize()
        seen = {"device": array.device.id, "taken": (before - device.mem_info[0]) // MIB}
        seen["runs out"] = runs_out_of_memory()
        pool = cupy.cuda.MemoryAsyncPool()
        with cupy.cuda.using_allocator(pool.malloc):
            _block = cupy.empty(64 * MIB, cupy.uint8)
            return seen | {"async": pool.used_bytes() // MIB, "async runs out": runs_out_of_memory()}
