"""The only code that knows NVML or libcuda.

`base` says what may be asked of a driver, `nvidia` and `simulator` answer, and `current` picks one of them.
The other modules work on whichever was picked.
"""

from gpuprobe.driver import context_size
from gpuprobe.driver.base import GPU, Cuda, Memory, Monitor, ProcessRow
from gpuprobe.driver.blocks import SCRATCH, find_ordinal, keep_busy
from gpuprobe.driver.current import cuda, monitor, require_linux, simulated
from gpuprobe.driver.interpreter import helper_command, helper_environment
from gpuprobe.driver.nvidia.facts import PAGE, TICK, is_loaded_in, unexplained, uses_cuda, whole_pages
from gpuprobe.driver.nvidia.visibility import in_bus_order
from gpuprobe.driver.ordinals import allowed, visible
from gpuprobe.driver.snapshot import Device, Process, devices, gpus, steady_reading

__all__ = [
    "GPU",
    "PAGE",
    "SCRATCH",
    "TICK",
    "Cuda",
    "Device",
    "Memory",
    "Monitor",
    "Process",
    "ProcessRow",
    "allowed",
    "context_size",
    "cuda",
    "devices",
    "find_ordinal",
    "gpus",
    "helper_command",
    "helper_environment",
    "in_bus_order",
    "is_loaded_in",
    "keep_busy",
    "monitor",
    "require_linux",
    "simulated",
    "steady_reading",
    "unexplained",
    "uses_cuda",
    "visible",
    "whole_pages",
]
