"""The environment variables that point CUDA at cards."""

import os
from collections.abc import Mapping, Sequence

from gpuprobe import driver
from gpuprobe.driver import GPU
from gpuprobe.errors import InvalidValue

VISIBLE, ORDER = "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"
_DEFAULT_MPS_PIPE = "/tmp/nvidia-mps/control"

_layers: list[Mapping[str, str]] = []
_original: dict[str, str | None] = {}


def values_for(uuids: Sequence[str], cards: Sequence[GPU]) -> dict[str, str]:
    """Integers, since many tools crash on UUIDs, unless CUDA might count the machine's `cards` otherwise."""
    indices = {card.uuid: str(card.index) for card in cards}
    if strange := [uuid for uuid in uuids if uuid not in indices]:
        raise InvalidValue(f"this machine has no GPU {strange[0]!r}; `gpuprobe status` shows the UUIDs")
    mps = "CUDA_MPS_PIPE_DIRECTORY" in os.environ or os.path.exists(_DEFAULT_MPS_PIPE)
    unsafe = mps or any(card.error or card.parent for card in cards)
    return {VISIBLE: ",".join(uuid if unsafe else indices[uuid] for uuid in uuids), ORDER: "PCI_BUS_ID"}


def environment(uuids: Sequence[str]) -> dict[str, str]:
    """CUDA_VISIBLE_DEVICES and CUDA_DEVICE_ORDER for a process that is to see these cards, in this order."""
    return values_for(uuids, driver.cards())


def visible_value(uuids: Sequence[str]) -> str:
    """A CUDA_VISIBLE_DEVICES for these cards that is right without a change to CUDA_DEVICE_ORDER."""
    cards = driver.cards()
    return values_for(uuids, cards)[VISIBLE] if driver.in_bus_order(cards, os.environ) else ",".join(uuids)


def apply(values: Mapping[str, str]) -> None:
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
