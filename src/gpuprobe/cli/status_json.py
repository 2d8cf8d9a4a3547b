"""What `gpuprobe status --json` prints. The manual names these keys."""

import json

import msgspec

from gpuprobe.cli.overview import Overview, age, user_name, user_of
from gpuprobe.driver import Device, Process
from gpuprobe.sharing import Entry


class _ProcessJson(msgspec.Struct, frozen=True):
    """A process on a GPU."""

    pid: int
    name: str | None
    user: str | None
    memory_bytes: int | None
    compute: bool


class _DeviceJson(msgspec.Struct, frozen=True):
    """A GPU and its readings."""

    index: int
    uuid: str | None
    name: str
    mig_instance: str | None
    error: str | None
    total_bytes: int | None
    used_bytes: int | None
    free_bytes: int | None
    unexplained_bytes: int | None
    load_percent: int | None
    power_watts: float | None
    compute_mode: str
    processes: list[_ProcessJson] | None


class _EntryJson(msgspec.Struct, frozen=True):
    """A lease, which has `held_bytes`, or a waiter, which has `count` and `stopped`."""

    kind: str
    uuids: tuple[str, ...]
    whole: bool
    size_bytes: int | None
    pid: int
    name: str
    user: str
    label: str
    age_s: float
    held_bytes: int | msgspec.UnsetType = msgspec.UNSET
    count: int | msgspec.UnsetType = msgspec.UNSET
    stopped: bool | msgspec.UnsetType = msgspec.UNSET


class _StatusJson(msgspec.Struct, frozen=True):
    """The whole document."""

    format: int
    simulated: bool
    devices: list[_DeviceJson]
    leases: list[_EntryJson]
    queue: list[_EntryJson]


def _process(process: Process) -> _ProcessJson:
    return _ProcessJson(process.pid, process.name, user_of(process), process.memory, process.compute)


def _device(device: Device) -> _DeviceJson:
    return _DeviceJson(
        index=device.index,
        uuid=device.uuid or None,
        name=device.name,
        mig_instance=device.instance,
        error=device.error,
        total_bytes=device.total,
        used_bytes=device.used,
        free_bytes=device.free,
        unexplained_bytes=device.unexplained,
        load_percent=device.load,
        power_watts=device.power,
        compute_mode=device.compute_mode,
        processes=None if device.processes is None else list(map(_process, device.processes)),
    )


def _entry(entry: Entry) -> _EntryJson:
    common = _EntryJson(
        kind=entry.kind,
        uuids=entry.cards,
        whole=entry.whole,
        size_bytes=entry.size,
        pid=entry.pid,
        name=entry.name,
        user=user_name(entry.uid),
        label=entry.label,
        age_s=age(entry),
    )
    if entry.waiting:
        return msgspec.structs.replace(common, count=entry.count, stopped=entry.stopped)
    return msgspec.structs.replace(common, held_bytes=entry.held)


def to_json(overview: Overview, indent: int | None = None) -> str:
    """The document as text, on one line unless it has an `indent`."""
    status = _StatusJson(
        format=1,
        simulated=overview.simulated,
        devices=list(map(_device, overview.devices)),
        leases=list(map(_entry, overview.leases)),
        queue=list(map(_entry, overview.queue)),
    )
    return json.dumps(msgspec.to_builtins(status), indent=indent)  # `json` accepts a label's lone surrogates
