import time

import numpy
from numba import cuda

import gpuprobe
from program_tools import MIB


def freed_and_kept():
    def array(mib):
        made = cuda.device_array(mib * MIB, numpy.uint8)
        time.sleep(0.2)
        return made

    cuda.current_context()
    with gpuprobe.measure() as freed:
        array(256)
    with gpuprobe.measure() as kept:
        _kept = array(64)
    return [(usage.added // MIB, usage.kept // MIB) for usage in (freed, kept)]
