"""Spans around CuPy's default pool. Most begin with a small array, so that the context is there."""

import threading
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
        return cupy.empty(7).shape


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
