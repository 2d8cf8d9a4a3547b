"""This process's driver: the simulator if GPUPROBE_SIMULATE asks for it, else the real one."""

import functools
import os
import sys
import threading

from gpuprobe.driver.base import Cuda, Monitor
from gpuprobe.errors import DriverError

_drivers_lock = threading.RLock()


def _simulated_gpus() -> str:
    return os.environ.get("GPUPROBE_SIMULATE", "").strip()


def simulated() -> bool:
    """Whether this process's GPUs are the simulator's."""
    return bool(_simulated_gpus())


def require_linux() -> None:
    """Raise DriverError on any other system."""
    if sys.platform != "linux":
        raise DriverError(f"gpuprobe needs Linux, and this is {sys.platform}; on Windows, run it under WSL")


@functools.cache
def _simulator(gpus: str, lease_dir: str | None) -> tuple[Monitor, Cuda]:
    """One for each simulated machine, which the lease folder tells from others of the same GPUs."""
    require_linux()
    from gpuprobe.driver.simulator import SimulatedCuda, SimulatedMonitor

    simulated_monitor = SimulatedMonitor(gpus)
    return simulated_monitor, SimulatedCuda(simulated_monitor)


@functools.cache
def _nvml() -> Monitor:
    require_linux()
    from gpuprobe.driver.nvidia.nvml import NvmlMonitor

    return NvmlMonitor()


@functools.cache
def _libcuda() -> Cuda:
    from gpuprobe.driver.nvidia.libcuda import LibCuda

    return LibCuda()


def _current_simulator() -> tuple[Monitor, Cuda]:
    with _drivers_lock:
        return _simulator(_simulated_gpus(), os.environ.get("GPUPROBE_LEASE_DIR"))


def monitor() -> Monitor:
    """The view from outside. Its calls can hang on a sick driver; `devices` bounds the wait."""
    return _current_simulator()[0] if simulated() else _nvml()


def cuda() -> Cuda:
    """This process's CUDA driver. Getting it loads and starts nothing."""
    if simulated():
        return _current_simulator()[1]
    with _drivers_lock:
        return _libcuda()


def _forget() -> None:
    """Neither NVML nor CUDA survives a fork."""
    global _drivers_lock
    _drivers_lock = threading.RLock()
    for cached in (_simulator, _nvml, _libcuda):
        cached.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget)
