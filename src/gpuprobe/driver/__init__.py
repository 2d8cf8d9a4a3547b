"""The only code that knows NVML or libcuda."""

from gpuprobe.driver import context_size
from gpuprobe.driver.base import GPU, PAGE, TICK, Cuda, Memory, Monitor, Row, whole_pages
from gpuprobe.driver.blocks import SCRATCH, find_ordinal, keep_busy
from gpuprobe.driver.current import cuda, monitor, require_linux, simulated
from gpuprobe.driver.interpreter import helper_command, helper_environment
from gpuprobe.driver.ordinals import allowed, visible
from gpuprobe.driver.snapshot import (
    Device,
    Process,
    cards,
    devices,
    process_name,
    steady_reading,
    unexplained,
)
from gpuprobe.driver.visibility import in_bus_order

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
    "Row",
    "allowed",
    "cards",
    "context_size",
    "cuda",
    "devices",
    "find_ordinal",
    "helper_command",
    "helper_environment",
    "in_bus_order",
    "keep_busy",
    "monitor",
    "process_name",
    "require_linux",
    "simulated",
    "steady_reading",
    "unexplained",
    "visible",
    "whole_pages",
]
