"""Which GPUs this process may use, and which ordinal CUDA gives each."""

import os
import subprocess
from collections.abc import Mapping, Sequence

from gpuprobe.driver.base import GPU
from gpuprobe.driver.current import cuda, simulated
from gpuprobe.driver.interpreter import helper_command, helper_environment
from gpuprobe.driver.nvidia.visibility import needs_cuda_order, resolve
from gpuprobe.errors import DriverError

_ORDER_TIMEOUT = 30
_orders: dict[tuple[str | None, ...], list[str]] = {}


def print_uuids() -> None:
    """The subprocess of `_ask_cuda`: prints the UUIDs in CUDA's order."""
    print(*cuda().uuids())


def _ask_cuda(environ: Mapping[str, str]) -> list[str]:
    """CUDA's own order. A subprocess asks, since starting CUDA here would fix our devices and break fork."""
    key = environ.get("CUDA_DEVICE_ORDER"), environ.get("CUDA_MPS_PIPE_DIRECTORY")
    if key not in _orders:
        env = helper_environment(environ)
        env.pop("CUDA_VISIBLE_DEVICES", None)
        try:
            _orders[key] = subprocess.check_output(
                helper_command(__name__, "print_uuids"),
                env=env,
                stdin=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                timeout=_ORDER_TIMEOUT,
                text=True,
            ).split()
        except (OSError, subprocess.SubprocessError):
            raise DriverError(
                "CUDA did not say in which order it counts these GPUs; set CUDA_DEVICE_ORDER=PCI_BUS_ID"
            ) from None
    return _orders[key]


def _with_uuids(uuids: Sequence[str], gpus: Sequence[GPU]) -> list[GPU]:
    return [gpu for uuid in uuids for gpu in gpus if gpu.uuid == uuid]


def visible(gpus: Sequence[GPU], environ: Mapping[str, str] | None = None) -> list[GPU]:
    """The GPUs by CUDA ordinal, for this process or for a new one with `environ`. Never starts CUDA."""
    if environ is None:
        if cuda().started():  # CUDA read the environment once, and later changes mean nothing
            return _with_uuids(cuda().uuids(), gpus)
        environ = os.environ
    order = None
    if not simulated() and needs_cuda_order(gpus, environ):
        order = _with_uuids(_ask_cuda(environ), gpus)
    return resolve(environ.get("CUDA_VISIBLE_DEVICES"), gpus, order)


def allowed(gpus: Sequence[GPU], environ: Mapping[str, str] | None = None) -> list[GPU]:
    """The visible GPUs; with no CUDA_VISIBLE_DEVICES, every working GPU and slice in `nvidia-smi` order."""
    if "CUDA_VISIBLE_DEVICES" in (os.environ if environ is None else environ):
        return visible(gpus, environ)
    return [gpu for gpu in gpus if not gpu.error]
