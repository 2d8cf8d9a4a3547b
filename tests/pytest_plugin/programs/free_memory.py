import gpuprobe
from program_tools import MIB


def mib():
    return gpuprobe.devices()[0].free // MIB
