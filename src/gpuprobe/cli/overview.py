"""The state of the machine, as the JSON and the tables of `gpuprobe status`."""

import os
import time
from typing import Any, NamedTuple

from gpuprobe import driver, sharing
from gpuprobe.accounting import wording
from gpuprobe.driver import Device, Process
from gpuprobe.sharing import Entry
from gpuprobe.units import UNKNOWN, format_duration, format_size

Json = dict[str, Any]
Section = tuple[list[str], list[list[object]]]


class State(NamedTuple):
    devices: list[Device]
    leases: list[Entry]
    queue: list[Entry]
    simulated: bool


def overview() -> State:
    devices = driver.devices(all=True)
    uuids = {device.uuid for device in devices}

    def local(entries: list[Entry]) -> list[Entry]:
        """Real and simulated machines share the lease folder."""
        return [entry for entry in entries if uuids.intersection(entry.pool or entry.cards)]

    return State(devices, local(sharing.leases()), local(sharing.queue()), driver.simulated())


def _user(uid: int) -> str:
    import pwd  # absent on Windows

    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)


def _owner(process: Process) -> str | None:
    try:
        return _user(os.stat(f"/proc/{process.pid}").st_uid)
    except OSError:
        return None


def _age(entry: Entry) -> float:
    return round(max(0.0, time.time() - entry.since), 1)


def _process(process: Process) -> Json:
    return {
        "pid": process.pid,
        "name": process.name,
        "user": _owner(process),
        "memory_bytes": process.memory,
        "compute": process.compute,
    }


def _device(device: Device) -> Json:
    return {
        "index": device.index,
        "uuid": device.uuid or None,
        "name": device.name,
        "mig_instance": device.instance,
        "error": device.error,
        "total_bytes": device.total,
        "used_bytes": device.used,
        "free_bytes": device.free,
        "unexplained_bytes": device.unexplained,
        "load_percent": device.load,
        "power_watts": device.power,
        "compute_mode": device.compute_mode,
        "processes": None if device.processes is None else list(map(_process, device.processes)),
    }


def _entry(entry: Entry) -> Json:
    common = {
        "kind": entry.kind,
        "uuids": list(entry.cards),
        "whole": entry.whole,
        "size_bytes": entry.size,
        "pid": entry.pid,
        "name": entry.name,
        "user": _user(entry.uid),
        "label": entry.label,
        "age_s": _age(entry),
    }
    if entry.waiting:
        return common | {"count": entry.count, "stopped": entry.stopped}
    return common | {"held_bytes": entry.held}


def state_json(state: State) -> Json:
    return {
        "format": 1,
        "simulated": state.simulated,
        "devices": list(map(_device, state.devices)),
        "leases": list(map(_entry, state.leases)),
        "queue": list(map(_entry, state.queue)),
    }


def _number(device: Device) -> str:
    """Its label, under the heading `GPU`."""
    return device.label.removeprefix("GPU ")


def _cards(state: State) -> Section:
    headings = ["GPU", "name", "UUID", "used>", "free>", "total>", "load>", "power>"]
    return headings, [
        [
            _number(device),
            device.name,
            (device.uuid or UNKNOWN)[:12],
            *map(format_size, (device.used, device.free, device.total)),
            wording.format_percent(device.load),
            UNKNOWN if device.power is None else f"{device.power:.0f} W",
        ]
        for device in state.devices
    ]


def _processes(state: State) -> Section:
    return ["GPU", "process", "pid>", "user", "memory>"], [
        [
            _number(device),
            (process.name or UNKNOWN) + ("" if process.compute else " (graphics)"),
            process.pid,
            _owner(process) or UNKNOWN,
            format_size(process.memory),
        ]
        for device in state.devices
        for process in device.processes or ()
    ]


def _who(entry: Entry) -> list[object]:
    holder = f"{entry.name}: {entry.label}" if entry.label else entry.name
    return [entry.kind, holder, entry.pid, _user(entry.uid), format_duration(round(_age(entry)) or 1)]


def _numbers(entry: Entry, state: State) -> str:
    return ",".join(_number(device) for device in state.devices if device.uuid in entry.cards)


def _leases(state: State) -> Section:
    rows = [[_numbers(entry, state), entry.amount, *_who(entry)] for entry in state.leases]
    return ["GPU", "lease>", "kind", "process", "pid>", "user", "age>"], rows


def _queue(state: State) -> Section:
    return ["queue", "wants", "kind", "process", "pid>", "user", "age>", "in line for"], [
        [
            place,
            f"{entry.count} x {entry.amount}",
            *_who(entry),
            "nothing (stopped)" if entry.stopped else _numbers(entry, state) or "nothing (cards in use)",
        ]
        for place, entry in enumerate(state.queue, start=1)
    ]


def sections(state: State) -> list[Section]:
    return [section for make in (_cards, _processes, _leases, _queue) if (section := make(state))[1]]


def remarks(state: State) -> list[str]:
    lines = [] if state.devices else ["This machine has no GPU."]
    for device in state.devices:
        if device.error:
            lines.append(f"{device.label}: {device.error}")
        elif device.processes is None:
            lines.append(f"{device.label}: the driver does not list its processes.")
        elif device.unexplained:
            lines.append(f"{device.label}: {format_size(device.unexplained)} belongs to no listed process.")
        if device.compute_mode != "shared":
            lines.append(f"{device.label}: {device.compute_mode} compute mode.")
    return lines + ["These GPUs are simulated."] * state.simulated
