"""The tables and remarks of `gpuprobe status`."""

from rich.console import Group, RenderableType

from gpuprobe._text import printable
from gpuprobe.accounting import wording
from gpuprobe.cli.overview import Overview, age, user_name, user_of
from gpuprobe.cli.tables import table
from gpuprobe.driver import Device, Process
from gpuprobe.sharing import Entry
from gpuprobe.units import UNKNOWN, format_duration, format_size

_GPU_HEADINGS = ["GPU", "name", "UUID", "used>", "free>", "total>", "load>", "power>"]
_PROCESS_HEADINGS = ["GPU", "process", "pid>", "user", "memory>"]
_LEASE_HEADINGS = ["GPU", "lease>", "kind", "process", "pid>", "user", "age>"]
_QUEUE_HEADINGS = ["queue", "wants", "kind", "process", "pid>", "user", "age>", "in line for"]


def render(overview: Overview) -> RenderableType:
    """The tables that have rows, then the remarks, with a blank line between."""
    blocks: list[RenderableType] = []
    for headings, rows in (
        (_GPU_HEADINGS, [_gpu_row(device) for device in overview.devices]),
        (_PROCESS_HEADINGS, _process_rows(overview)),
        (_LEASE_HEADINGS, [_lease_row(lease, overview) for lease in overview.leases]),
        (_QUEUE_HEADINGS, _queue_rows(overview)),
    ):
        if rows:
            blocks += ["", table(headings, rows)]
    remarks = _remarks(overview)
    if remarks:
        blocks += ["", "\n".join(map(printable, remarks))]
    return Group(*blocks[1:])


def _number(device: Device) -> str:
    """Its label, under the heading `GPU`."""
    return device.label.removeprefix("GPU ")


def _numbers(entry: Entry, overview: Overview) -> str:
    return ",".join(_number(device) for device in overview.devices if device.uuid in entry.cards)


def _gpu_row(device: Device) -> list[object]:
    return [
        _number(device),
        device.name,
        (device.uuid or UNKNOWN)[:12],
        format_size(device.used),
        format_size(device.free),
        format_size(device.total),
        wording.format_percent(device.load),
        UNKNOWN if device.power is None else f"{device.power:.0f} W",
    ]


def _process_row(device: Device, process: Process) -> list[object]:
    name = process.name or UNKNOWN
    if not process.compute:
        name += " (graphics)"
    return [_number(device), name, process.pid, user_of(process) or UNKNOWN, format_size(process.memory)]


def _process_rows(overview: Overview) -> list[list[object]]:
    return [
        _process_row(device, process) for device in overview.devices for process in device.processes or ()
    ]


def _who(entry: Entry) -> list[object]:
    holder = f"{entry.name}: {entry.label}" if entry.label else entry.name
    return [entry.kind, holder, entry.pid, user_name(entry.uid), format_duration(round(age(entry)) or 1)]


def _lease_row(lease: Entry, overview: Overview) -> list[object]:
    return [_numbers(lease, overview), lease.amount, *_who(lease)]


def _in_line_for(waiter: Entry, overview: Overview) -> str:
    if waiter.stopped:
        return "nothing (stopped)"
    return _numbers(waiter, overview) or "nothing (GPUs in use)"


def _queue_rows(overview: Overview) -> list[list[object]]:
    return [
        [place, f"{waiter.count} x {waiter.amount}", *_who(waiter), _in_line_for(waiter, overview)]
        for place, waiter in enumerate(overview.queue, start=1)
    ]


def _remarks(overview: Overview) -> list[str]:
    lines = [] if overview.devices else ["This machine has no GPU."]
    for device in overview.devices:
        if device.error:
            lines.append(f"{device.label}: {device.error}")
        elif device.processes is None:
            lines.append(f"{device.label}: the driver does not list its processes.")
        elif device.unexplained:
            lines.append(f"{device.label}: {format_size(device.unexplained)} belongs to no listed process.")
        if device.compute_mode != "shared":
            lines.append(f"{device.label}: {device.compute_mode} compute mode.")
    if overview.simulated:
        lines.append("These GPUs are simulated.")
    return lines
