"""Measure per-process GPU memory and load, and select, wait for and hold GPUs.

PYTEST_DONT_REWRITE
"""

from importlib import import_module
from typing import TYPE_CHECKING

from gpuprobe._text import printable
from gpuprobe.errors import DriverError, GPUProbeError, InvalidValue, NoFreeGPU, OutOfMemory, RecordingError
from gpuprobe.units import format_duration, format_size, parse_duration, parse_size

if TYPE_CHECKING:
    from gpuprobe import testing
    from gpuprobe.accounting import Figures, Usage
    from gpuprobe.driver import Device, devices
    from gpuprobe.measuring import Recorder, mark, measure, record, stage
    from gpuprobe.reports.recording import Recording, read
    from gpuprobe.sharing import Hold, Lease, hold, rank, select

# Subpackages load on first use, so that importing gpuprobe costs next to nothing.
_HOMES = {
    "driver": ("Device", "devices"),
    "accounting": ("Figures", "Usage"),
    "measuring": ("Recorder", "mark", "measure", "record", "stage"),
    "reports.recording": ("Recording", "read"),
    "sharing": ("Hold", "Lease", "hold", "rank", "select"),
}

__all__ = [
    "Device",
    "DriverError",
    "Figures",
    "GPUProbeError",
    "Hold",
    "InvalidValue",
    "Lease",
    "NoFreeGPU",
    "OutOfMemory",
    "Recorder",
    "Recording",
    "RecordingError",
    "Usage",
    "devices",
    "format_duration",
    "format_size",
    "hold",
    "mark",
    "measure",
    "parse_duration",
    "parse_size",
    "printable",
    "rank",
    "read",
    "record",
    "select",
    "stage",
    "testing",
]


def __getattr__(name: str) -> object:
    if name == "testing":
        return import_module("gpuprobe.testing")
    for home, names in _HOMES.items():
        if name in names:
            globals()[name] = value = getattr(import_module(f"gpuprobe.{home}"), name)
            return value
    raise AttributeError(f"module 'gpuprobe' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
