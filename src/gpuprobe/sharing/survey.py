"""Gathers what placement needs to know from the driver and /proc."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from gpuprobe import driver
from gpuprobe.driver import Device
from gpuprobe.sharing.entries import Entry
from gpuprobe.sharing.lineage import Lineage, ancestry, lineage_of, own_lineage
from gpuprobe.sharing.views import Occupant, View


def unread(uuid: str) -> Device:
    """A card of which only the UUID is known."""
    return Device(-1, uuid, "NVIDIA GPU", None, simulated=driver.simulated())


def read_cards(uuids: Sequence[str], timeout: float | None = None) -> list[Device]:
    found = {device.uuid: device for device in driver.devices(only=uuids, timeout=timeout)}
    absent = "this machine has no such card"
    return [found.get(uuid) or replace(unread(uuid), error=absent) for uuid in uuids]


def _occupants(device: Device, known: dict[int, Lineage]) -> tuple[Occupant, ...]:
    found = [
        Occupant(process.pid, process.memory, lineage_of(process.pid, known), process.compute, process.name)
        for process in device.processes or ()
    ]
    # Where the driver lists host PIDs, the only compute process on a card that we use must be ours.
    computing = [occupant for occupant in found if occupant.compute]
    if len(computing) == 1 and not computing[0].lineage and device.uuid in driver.cuda().contexts().values():
        found[found.index(computing[0])] = replace(computing[0], lineage=own_lineage())
    return tuple(found)


def survey(devices: Iterable[Device], entries: Iterable[Entry]) -> list[View]:
    """`entries` must have been read before `devices`, or memory spent in between would count nowhere."""
    known = ancestry()
    leases = [entry for entry in entries if not entry.waiting]
    return [
        View(
            device, _occupants(device, known), tuple(lease for lease in leases if device.uuid in lease.cards)
        )
        for device in devices
    ]
