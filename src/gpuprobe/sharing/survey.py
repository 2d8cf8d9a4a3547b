"""Gathers what placement needs to know from the driver and /proc."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from gpuprobe import driver
from gpuprobe.driver import Device
from gpuprobe.sharing.entries import Entry
from gpuprobe.sharing.lineage import Lineage, known_lineages, lineage_of, own_lineage
from gpuprobe.sharing.views import Occupant, View, account_for


def unread(uuid: str) -> Device:
    """A GPU of which only the UUID is known."""
    return Device(-1, uuid, "NVIDIA GPU", None, simulated=driver.simulated())


def read_gpus(uuids: Sequence[str], timeout: float | None = None) -> list[Device]:
    """The readings of these GPUs, in this order. One that the machine lacks has an `error`."""
    found = {device.uuid: device for device in driver.devices(only=uuids, timeout=timeout)}
    absent = "this machine has no such GPU"
    return [found.get(uuid) or replace(unread(uuid), error=absent) for uuid in uuids]


def _occupants(device: Device, leases: Sequence[Entry], known: dict[int, Lineage]) -> tuple[Occupant, ...]:
    found = [
        Occupant(process.pid, process.memory, lineage_of(process.pid, known), process.compute, process.name)
        for process in device.processes or ()
    ]
    if not any(occupant.nameless for occupant in found):
        return tuple(found)
    present = {lease.lineage for lease in leases if lease.kind == "context"}
    if device.uuid in driver.cuda().contexts().values():
        present.add(own_lineage())
    return account_for(found, present)


def survey(devices: Iterable[Device], entries: Collection[Entry]) -> list[View]:
    """A view of each GPU, with the leases on it.

    `entries` must have been read before `devices`, or memory spent in between would count nowhere.
    """
    known = known_lineages()
    views = []
    for device in devices:
        leases = tuple(entry for entry in entries if device.uuid in entry.cards and not entry.waiting)
        views.append(View(device, _occupants(device, leases, known), leases))
    return views
