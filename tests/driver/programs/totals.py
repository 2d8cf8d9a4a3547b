import gpuprobe
from program_tools import show

show([gpu.total for gpu in gpuprobe.devices()])
