"""What a new process learns from the driver."""

import ctypes
import os

import gpuprobe
from gpuprobe import driver


def usable():
    return gpuprobe.devices()


def usable_and_all():
    return gpuprobe.devices(), gpuprobe.devices(all=True)


def usable_and_whether_cuda_started():
    return gpuprobe.devices(), driver.cuda().started()


def unexplained():
    return gpuprobe.devices()[0].unexplained


def failure(error_name):
    try:
        gpuprobe.devices(timeout=1)
    except getattr(gpuprobe, error_name) as error:
        return str(error)
    return None


def count_in_a_forked_child():
    gpuprobe.devices()
    if not os.fork():
        os._exit(10 + len(gpuprobe.devices()))
    return os.waitstatus_to_exitcode(os.wait()[1]) - 10


def libraries_seen_as_they_load():
    def look():
        return driver.is_loaded_in(os.getpid()), driver.uses_cuda(os.getpid())

    seen = [look()]
    gpuprobe.devices()
    seen.append(look())
    ctypes.CDLL("libcuda.so.1")
    return [*seen, look()]


def context_size_before_and_after_learning():
    (gpu,) = driver.gpus()
    waits = []
    before = driver.context_size.remembered(gpu)
    learnt = driver.context_size.learn(gpu, lambda: waits.append("wait"))
    return before, learnt, driver.context_size.remembered(gpu), len(waits)
