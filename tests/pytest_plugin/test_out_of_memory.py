"""Which errors mean that a GPU's memory ran out. The messages are those of the libraries."""

import pytest

import gpuprobe
from pytest_gpuprobe.out_of_memory import is_out_of_memory


class LibraryError(Exception):
    pass


class OddError(Exception):
    def exceptions(self):
        return []


@pytest.mark.parametrize(
    "error",
    [
        gpuprobe.OutOfMemory("cannot allocate 1.00 GiB"),
        ValueError("RESOURCE_EXHAUSTED: Out of memory while trying to allocate 2110783616 bytes."),
        RuntimeError("RESOURCE_EXHAUSTED: Failed to allocate request for 2.99GiB on device ordinal 0"),
        LibraryError("OOM when allocating tensor with shape[1,2] on /device:GPU:0 by allocator GPU_0_bfc"),
        LibraryError(2, "Call to cuMemAlloc results in CUDA_ERROR_OUT_OF_MEMORY"),
        RuntimeError("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED"),
        RuntimeError("NCCL error, unhandled cuda error\nLast error:\nFailed to CUDA calloc 10485760 bytes"),
        RuntimeError("NCCL error\nLast error:\nCuda failure 2 'out of memory'"),
        RuntimeError("Triton Error [CUDA]: out of memory"),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
        MemoryError("std::bad_alloc: out_of_memory: CUDA error at: x: cudaErrorMemoryAllocation"),
    ],
    ids=lambda error: str(error)[:40],
)
def test_errors_of_other_libraries_are_recognised(error):
    assert is_out_of_memory(error)


@pytest.mark.parametrize(
    "error",
    [
        MemoryError(),
        AttributeError("module 'torch' has no attribute 'OutOfMemoryError'"),
        ValueError("gpu_count must be set or you may run out of memory"),
        OddError("its `exceptions` is a method"),
        AssertionError("CUDA out of memory"),
        RuntimeError("DefaultCPUAllocator: can't allocate memory: you tried to allocate 8 bytes"),
        RuntimeError("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED"),
        LibraryError("OOM when allocating tensor with shape[1,2] on /device:CPU:0 by allocator cpu"),
        LibraryError("RESOURCE_EXHAUSTED: Quota exceeded"),
        LibraryError("java.lang.OutOfMemoryError: Java heap space"),
    ],
    ids=lambda error: str(error)[:40],
)
def test_other_shortages_are_not(error):
    assert not is_out_of_memory(error)


def test_a_worker_process_that_ran_out_is_recognised_and_one_that_only_mentions_it_is_not(machine):
    machine.real_torch("1x24GiB")
    assert machine.value("failing_workers.py::verdicts") == [True, False, False] * 2
