"""CUDA_VISIBLE_DEVICES, read as the CUDA driver reads it. Pure."""

import re
from collections.abc import Mapping, Sequence

from gpuprobe.driver.base import GPU

_UUID_PREFIXES = ("GPU-", "MIG-")


def numbered(gpus: Sequence[GPU]) -> list[GPU]:
    """What integers can name, in bus order. CUDA skips a lost GPU; a MIG GPU is its first slice."""
    first: dict[int, GPU] = {}
    for gpu in gpus:
        if not gpu.error:
            first.setdefault(gpu.index, gpu)
    return list(first.values())


def _names(gpu: GPU) -> list[str]:
    if gpu.parent:
        return [gpu.uuid, gpu.parent, f"MIG-{gpu.parent}/{gpu.instance}"]
    return [gpu.uuid]


def _by_uuid(entry: str, gpus: Sequence[GPU]) -> GPU | None:
    if not entry.startswith(_UUID_PREFIXES):
        return None
    found: dict[str, GPU] = {}
    for gpu in gpus:
        for name in _names(gpu):
            if name.lower().startswith(entry.lower()):
                found.setdefault(name, gpu)  # the UUID of a GPU with MIG on names its first slice
    matches = set(found.values())
    return matches.pop() if len(matches) == 1 else None


def _by_number(entry: str, order: Sequence[GPU]) -> GPU | None:
    digits = re.match(r"\s*([+-]?\d{1,18})", entry, re.ASCII)
    if not digits:
        return None
    number = int(digits[1])
    return order[number] if 0 <= number < len(order) else None


def resolve(value: str | None, gpus: Sequence[GPU], order: Sequence[GPU] | None = None) -> list[GPU]:
    """What CUDA sees, by ordinal. `order` is what integers count through; bus order by default.

    The first entry decides between integers and UUIDs, a bad entry ends the list, and a repeat empties it.
    """
    order = numbered(gpus) if order is None else order
    if value is None:
        return list(order)
    uses_uuids = value.startswith(_UUID_PREFIXES)
    seen: list[GPU] = []
    for entry in value.split(","):
        gpu = _by_uuid(entry, gpus) if uses_uuids else _by_number(entry, order)
        if gpu is None:
            break
        if gpu in seen:
            return []
        seen.append(gpu)
    return seen


def in_bus_order(gpus: Sequence[GPU], environ: Mapping[str, str]) -> bool:
    """Whether CUDA is sure to count the GPUs in bus order. By default it puts the fastest first."""
    if "CUDA_MPS_PIPE_DIRECTORY" in environ:
        return False
    alike = len({(gpu.name, gpu.total) for gpu in numbered(gpus)}) <= 1
    return alike or environ.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID"


def needs_cuda_order(gpus: Sequence[GPU], environ: Mapping[str, str]) -> bool:
    """Whether only CUDA itself can say which GPU has which ordinal."""
    value = environ.get("CUDA_VISIBLE_DEVICES")
    if value is not None and (value.startswith(_UUID_PREFIXES) or not resolve(value, gpus)):
        return False
    return len(numbered(gpus)) > 1 and not in_bus_order(gpus, environ)
