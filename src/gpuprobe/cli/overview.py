"""The state of the machine, as `gpuprobe status` shows it in tables and in JSON."""

import time
from typing import NamedTuple

from gpuprobe import _process, driver, sharing
from gpuprobe.driver import Device, Process
from gpuprobe.sharing import Entry


class Overview(NamedTuple):
    """Every GPU of the machine, its leases and its queue, at one moment."""

    devices: list[Device]
    leases: list[Entry]
    queue: list[Entry]
    simulated: bool


def read_overview() -> Overview:
    """Read the driver and the ledger."""
    devices = driver.devices(all=True)
    uuids = {device.uuid for device in devices}

    def local(entries: list[Entry]) -> list[Entry]:
        """Real and simulated machines share the lease folder."""
        return [entry for entry in entries if uuids.intersection(entry.candidates or entry.cards)]

    return Overview(devices, local(sharing.leases()), local(sharing.queue()), driver.simulated())


def user_name(uid: int) -> str:
    """A user's login name, or the number if there is none."""
    import pwd  # absent on Windows

    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)


def user_of(process: Process) -> str | None:
    """Who runs a process, if it can be seen from here."""
    uid = _process.user_id(process.pid)
    return None if uid is None else user_name(uid)


def age(entry: Entry) -> float:
    """Seconds since a lease was asked for."""
    return round(max(0.0, time.time() - entry.since), 1)
