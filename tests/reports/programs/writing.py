"""Uses of gpuprobe.reports that need a process of their own."""

import resource
import sys

from gpuprobe import GPUProbeError, reports


def to_a_full_disk():
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
    try:
        reports.write_atomically("out/r.json", "x" * 5000)
    except GPUProbeError as error:
        return str(error)


def loaded_modules():
    return list(sys.modules)
