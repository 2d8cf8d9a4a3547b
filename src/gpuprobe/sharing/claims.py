"""Leases on GPUs that a process uses already, for test runners and the like."""

import functools
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress

from msgspec.structs import replace

from gpuprobe import driver
from gpuprobe.driver import Device
from gpuprobe.errors import DriverError
from gpuprobe.sharing import ledger
from gpuprobe.sharing.admission import admit
from gpuprobe.sharing.filters import Filters
from gpuprobe.sharing.lease import Lease
from gpuprobe.sharing.lineage import key_of
from gpuprobe.sharing.requests import OnWait, Request
from gpuprobe.sharing.survey import read_gpus, unread
from gpuprobe.units import parse_duration, parse_size

_PRESENCE_TIMEOUT = 1.0


def _lists_only_other_pids(device: Device) -> bool:
    pids = [process.pid for process in device.processes or ()]
    return bool(pids) and os.getpid() not in pids


class _Presence:
    """Where the driver lists host PIDs, tells the group which GPUs this process stays on between claims."""

    def __init__(self) -> None:
        self._ticket = ledger.Ticket()
        self._uuids: list[str] = []

    def update(self) -> None:
        """Publish a `context` entry for the GPUs that list this process under another PID, if any."""
        uuids = sorted(driver.cuda().contexts().values())
        if uuids == self._uuids:
            return
        self._uuids = uuids
        nameless: tuple[str, ...] = ()
        with suppress(DriverError):
            devices = read_gpus(uuids, _PRESENCE_TIMEOUT)
            nameless = tuple(device.uuid for device in devices if _lists_only_other_pids(device))
        if nameless:
            self._ticket.publish(replace(ledger.new_entry("context"), cards=nameless))
        else:
            self._ticket.withdraw()


@functools.cache
def _presence(pid: int) -> _Presence:
    """One for each process, so that a forked child has its own."""
    return _Presence()


class _GroupLease(Lease):
    """A claim in a group, which tells the group where this process stays behind."""

    def release(self) -> None:
        """End the claim, after noting any context that was made during it."""
        try:
            _presence(os.getpid()).update()
        finally:
            super().release()


def claim(
    uuids: Sequence[str],
    size: int | str = 0,
    *,
    whole: bool = False,
    group: int | None = None,
    alone: bool = False,
    own: Mapping[str, int] | None = None,
    wait: float | str = 0,
    label: str = "",
    on_wait: OnWait | None = None,
) -> Lease:
    """Lease all of the given GPUs or none. It works after CUDA has started and leaves the environment alone.

    With neither `size` nor `whole` it only says "at work here" to its own group. It then takes no readings
    (so `lease.devices` has only UUIDs), and neither waits for other jobs nor hinders them.

    Args:
        size: Bytes that must be free on each GPU. A GPU that does not report its memory is accepted.
        whole: Wait until no other job has a lease or a process on the GPUs. Implies `alone`.
        group: The PID of a process whose descendants claim GPUs, such as the controller of xdist's workers.
        alone: Wait until the group's other claims on the GPUs have ended, and keep new ones waiting. The
            group's processes are then no "other jobs", neither here nor for a `hold(leave=)` meanwhile.
            With no `group`, it waits for the claims of every group.
        own: Bytes by UUID that this process has already and that count towards `size`, such as its caches.
        label: Shown to those who wait, and by `gpuprobe status`. Every user of the machine can read it.

    Raises:
        Unsatisfiable: The GPUs could not serve even if they were idle.
        NoFreeGPU: They stayed busy for `wait`, or this process's memory is in the way. It names the holders.
    """
    driver.require_linux()
    gpus = list(dict.fromkeys(uuids))
    amount = parse_size(size)
    seconds = parse_duration(wait)
    want = replace(
        ledger.new_entry("claim", label),
        count=len(gpus),
        size=amount or None,
        whole=whole,
        group="" if group is None else key_of(group),
        alone=alone or whole,
        own={uuid: max(0, int(had)) for uuid, had in (own or {}).items() if uuid in gpus},
    )
    request = Request(
        want,
        Filters(allow_unknown=True),
        lambda: read_gpus(gpus) if want.takes_memory else [unread(uuid) for uuid in gpus],
    )
    ticket = ledger.Ticket()
    if group is None:
        return Lease(admit(request, ticket, seconds, on_wait), ticket)
    _presence(os.getpid()).update()
    return _GroupLease(admit(request, ticket, seconds, on_wait), ticket)
