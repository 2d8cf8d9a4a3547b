"""The state of the machine, as the JSON and the tables of `gpuprobe status`."""

import os
import time
from typing import Any

from gpuprobe import driver, sharing
from gpuprobe.driver import Device, Process
from gpuprobe.sharing import Entry
from gpuprobe.units import UNKNOWN, format_duration, format_size

Json = dict[str, Any]
Section = tuple[list[str], list[list[object]]]


def _user(uid: int) -> str:
    import pwd  # absent on Windows

    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)


def _process(process: Process) -> Json:
    try:
        user = _user(os.stat(f"/proc/{process.pid}").st_uid)
    except OSError:
        user = None
    return {
        "pid": process.pid,
        "name": process.name,
        "user": user,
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
        "age_s": round(max(0.0, time.time() - entry.since), 1),
    }
    if entry.waiting:
        return common | {"count": entry.count, "stopped": entry.stopped}
    return common | {"held_bytes": entry.held}


def overview() -> Json:
    devices = driver.devices(all=True)
    uuids = {device.uuid for device in devices}

    def local(entries: list[Entry]) -> list[Json]:
        """Real and simulated machines share the lease folder."""
        return [_entry(entry) for entry in entries if uuids.intersection(entry.pool or entry.cards)]

    return {
        "format": 1,
        "simulated": driver.simulated(),
        "devices": list(map(_device, devices)),
        "leases": local(sharing.leases()),
        "queue": local(sharing.queue()),
    }


def _number(device: Json) -> str:
    return (
        f"{device['index']} (MIG {device['mig_instance']})"
        if device["mig_instance"]
        else str(device["index"])
    )


def _figure(value: float | None, unit: str) -> str:
    return UNKNOWN if value is None else f"{value:.0f}{unit}"


def _cards(state: Json) -> Section:
    headings = ["GPU", "name", "UUID", "used>", "free>", "total>", "load>", "power>"]
    return headings, [
        [
            _number(device),
            device["name"],
            (device["uuid"] or UNKNOWN)[:12],
            *(format_size(device[f"{name}_bytes"]) for name in ("used", "free", "total")),
            _figure(device["load_percent"], "%"),
            _figure(device["power_watts"], " W"),
        ]
        for device in state["devices"]
    ]


def _processes(state: Json) -> Section:
    return ["GPU", "process", "pid>", "user", "memory>"], [
        [
            _number(device),
            (process["name"] or UNKNOWN) + ("" if process["compute"] else " (graphics)"),
            process["pid"],
            process["user"] or UNKNOWN,
            format_size(process["memory_bytes"]),
        ]
        for device in state["devices"]
        for process in device["processes"] or ()
    ]


def _amount(entry: Json) -> str:
    if entry["whole"] or entry["size_bytes"] is None:
        return "whole" if entry["whole"] else "a turn"
    return format_size(entry["size_bytes"])


def _who(entry: Json) -> list[object]:
    holder = f"{entry['name']}: {entry['label']}" if entry["label"] else entry["name"]
    return [entry["kind"], holder, entry["pid"], entry["user"], format_duration(round(entry["age_s"]) or 1)]


def _numbers(entry: Json, state: Json) -> str:
    return ",".join(_number(device) for device in state["devices"] if device["uuid"] in entry["uuids"])


def _leases(state: Json) -> Section:
    rows = [[_numbers(entry, state), _amount(entry), *_who(entry)] for entry in state["leases"]]
    return ["GPU", "lease>", "kind", "process", "pid>", "user", "age>"], rows


def _queue(state: Json) -> Section:
    return ["queue", "wants", "kind", "process", "pid>", "user", "age>", "in line for"], [
        [
            place,
            f"{entry['count']} x {_amount(entry)}",
            *_who(entry),
            "nothing (stopped)" if entry["stopped"] else _numbers(entry, state) or "nothing (cards in use)",
        ]
        for place, entry in enumerate(state["queue"], start=1)
    ]


def sections(state: Json) -> list[Section]:
    return [section for make in (_cards, _processes, _leases, _queue) if (section := make(state))[1]]


def remarks(state: Json) -> list[str]:
    lines = [] if state["devices"] else ["This machine has no GPU."]
    for device in state["devices"]:
        card = f"GPU {_number(device)}"
        if device["error"]:
            lines.append(f"{card}: {device['error']}")
        elif device["processes"] is None:
            lines.append(f"{card}: the driver does not list its processes.")
        elif device["unexplained_bytes"]:
            lines.append(f"{card}: {format_size(device['unexplained_bytes'])} belongs to no listed process.")
        if device["compute_mode"] != "shared":
            lines.append(f"{card}: {device['compute_mode']} compute mode.")
    return lines + ["These GPUs are simulated."] * state["simulated"]
