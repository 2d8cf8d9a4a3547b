"""The size of a bare CUDA context, which no call reports. It is found out once on a machine."""

from collections.abc import Callable
from contextlib import suppress

from gpuprobe.driver.base import GPU
from gpuprobe.driver.current import monitor
from gpuprobe.driver.nvidia import context_probe
from gpuprobe.driver.nvidia.context_probe import PROBE_NAME, PROBE_TIMEOUT
from gpuprobe.errors import DriverError

__all__ = ["PROBE_NAME", "PROBE_TIMEOUT", "learn", "remembered"]


def remembered(gpu: GPU) -> int | None:
    """The size of a bare context on such a GPU, if the driver knows it."""
    try:
        return monitor().context_size(gpu)
    except DriverError:
        return None


def learn(gpu: GPU, on_wait: Callable[[], None]) -> int | None:
    """`remembered`, or else found out now if that is harmless. It calls `on_wait` before it takes time."""
    if context_probe.loads_kernels_with_context():
        return None
    size = remembered(gpu)
    if size:
        return size
    with suppress(DriverError):
        if context_probe.is_harmless(monitor(), gpu):
            on_wait()
            return context_probe.find_and_remember(monitor(), gpu)
    return None
