"""The environment variables that point CUDA at GPUs."""

import os
from collections.abc import Mapping, Sequence

from gpuprobe import driver
from gpuprobe.driver import GPU
from gpuprobe.errors import InvalidValue

VISIBLE, ORDER = "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"
_DEFAULT_MPS_PIPE = "/tmp/nvidia-mps/control"

_layers: list[Mapping[str, str]] = []
_original: dict[str, str | None] = {}


def _numbers_are_safe(gpus: Sequence[GPU]) -> bool:
    """Under MPS or MIG, or with a lost GPU, CUDA may count otherwise than `nvidia-smi`."""
    if "CUDA_MPS_PIPE_DIRECTORY" in os.environ or os.path.exists(_DEFAULT_MPS_PIPE):
        return False
    return not any(gpu.error or gpu.parent for gpu in gpus)


def values_for(uuids: Sequence[str], gpus: Sequence[GPU]) -> dict[str, str]:
    """The variables that pick `uuids` of all the `gpus`: by number if safe, as UUIDs crash many tools."""
    indices = {gpu.uuid: str(gpu.index) for gpu in gpus}
    for uuid in uuids:
        if uuid not in indices:
            raise InvalidValue(f"this machine has no GPU {uuid!r}; `gpuprobe status` shows the UUIDs")
    names = [indices[uuid] for uuid in uuids] if _numbers_are_safe(gpus) else uuids
    return {VISIBLE: ",".join(names), ORDER: "PCI_BUS_ID"}


def environment(uuids: Sequence[str]) -> dict[str, str]:
    """CUDA_VISIBLE_DEVICES and CUDA_DEVICE_ORDER for a process that is to see these GPUs, in this order."""
    return values_for(uuids, driver.gpus())


def visible_value(uuids: Sequence[str]) -> str:
    """A CUDA_VISIBLE_DEVICES for these GPUs that is right without a change to CUDA_DEVICE_ORDER."""
    gpus = driver.gpus()
    return values_for(uuids, gpus)[VISIBLE] if driver.in_bus_order(gpus, os.environ) else ",".join(uuids)


def apply(values: Mapping[str, str]) -> None:
    """Set a lease's variables in this process, on top of those of earlier leases."""
    if not _layers:
        _original.update({name: os.environ.get(name) for name in (VISIBLE, ORDER)})
    _layers.append(values)
    os.environ.update(values)


def revert(values: Mapping[str, str]) -> None:
    """Undo `apply`, in whatever order leases end."""
    _layers[:] = [layer for layer in _layers if layer is not values]
    for name, value in (_layers[-1] if _layers else _original).items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
