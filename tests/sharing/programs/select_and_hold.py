"""Each function runs in a new process, in which CUDA has not started."""

import ctypes
import os
import time

import gpuprobe
from gpuprobe import driver, sharing
from gpuprobe.testing import allocate


def gpu():
    return gpuprobe.devices()[0]


def fits(size):
    try:
        allocate(size).free()
    except gpuprobe.OutOfMemory:
        return False
    return True


def any_gpu_is_idle():
    try:
        gpuprobe.select()
    except gpuprobe.NoFreeGPU:
        return False
    return True


def select_all():
    lease = gpuprobe.select("all", free="1GiB")
    started = driver.cuda().started()
    return {"started": started, "same GPUs": driver.cuda().uuids() == [gpu.uuid for gpu in lease.devices]}


def select_after_cuinit():
    ctypes.CDLL("libcuda.so.1").cuInit(0)
    before = dict(os.environ)
    try:
        gpuprobe.select(free=0)
    except gpuprobe.GPUProbeError as error:
        return type(error).__name__, dict(os.environ) == before
    return None


def measure_a_hold():
    gpuprobe.select()
    allocate(0)
    before = gpu().used
    with gpuprobe.measure() as usage, gpuprobe.hold("2GiB"):
        during = gpu().used - before
    return during, gpu().used - before, usage.added, usage.footprint


def what_fits_before_during_and_after_lending():
    gpuprobe.select()
    with gpuprobe.hold(leave="1GiB") as hold:
        results = [fits("900MiB"), fits("1100MiB")]
        with hold.lend():
            results.append(fits("1100MiB"))
        return [*results, fits("1100MiB")]


def free_after_leaving_nothing():
    gpuprobe.select()
    with gpuprobe.hold(leave=0):
        return gpu().free


def loads_under_a_busy_hold():
    gpuprobe.select()
    loads = []
    with gpuprobe.hold("1GiB", load=50):
        for _ in range(8):
            time.sleep(0.25)
            loads.append(gpu().load)
    return loads[2:]


def leave_beside_torchs_cache():
    gpuprobe.select()
    import torch

    from torch_tools import tensor

    def tensor_fits(mib):
        try:
            tensor(mib)
        except torch.cuda.OutOfMemoryError:
            return False
        return True

    tensor(2048)
    with gpuprobe.hold(leave="1GiB"):
        cached = torch.cuda.memory_reserved()
        torch.cuda.empty_cache()
        return cached, tensor_fits(1100), tensor_fits(900)


def hold_more_than_torchs_cache_leaves():
    import torch

    from torch_tools import tensor

    tensor(20 * 1024)
    with gpuprobe.measure() as usage:
        _held = gpuprobe.hold("8GiB")
        torch.cuda.empty_cache()
    return gpu().used, usage.added, usage.kept


def size_held_until_exit(load):
    gpuprobe.select()
    return gpuprobe.hold("1GiB", load=load).size


def preference_and_number_of_leases_in_a_claim():
    preference = sharing.prefer_idle(timeout=0.2)
    with sharing.claim(driver.cuda().uuids(), group=os.getppid()):
        return preference, len(sharing.leases())
