"""Leases on cards that a process uses already, for test runners and the like."""

import functools
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from gpuprobe import driver
from gpuprobe.errors import DriverError
from gpuprobe.sharing import ledger
from gpuprobe.sharing.admission import OnWait, Request, admit
from gpuprobe.sharing.filters import Filters
from gpuprobe.sharing.lease import Lease
from gpuprobe.sharing.lineage import key_of
from gpuprobe.sharing.survey import read_cards, unread
from gpuprobe.units import parse_duration, parse_size

_PRESENCE_TIMEOUT = 1.0


class _Presence:
    """Where the driver lists host PIDs, tells the group which cards this process stays on between turns."""

    def __init__(self) -> None:
        self._ticket = ledger.Ticket()
        self._cards: list[str] = []

    def update(self) -> None:
        cards = sorted(driver.cuda().contexts().values())
        if cards == self._cards:
            return
        self._cards, nameless = cards, []
        with suppress(DriverError):
            for device in read_cards(cards, _PRESENCE_TIMEOUT):
                if device.processes and os.getpid() not in (process.pid for process in device.processes):
                    nameless.append(device.uuid)
        if nameless:
            self._ticket.publish(replace(ledger.new_entry("context"), cards=tuple(nameless)))
        else:
            self._ticket.withdraw()


@functools.cache
def _presence(pid: int) -> _Presence:
    return _Presence()


class _Turn(Lease):
    def release(self) -> None:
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
    """Lease all of the given cards or none. It works after CUDA has started and leaves the environment alone.

    With neither `size` nor `whole` it is only a turn: it says "at work here" to its own group, takes no
    readings (so `lease.devices` has only UUIDs), and neither waits for other jobs nor hinders them.

    Args:
        size: Bytes that must be free on each card. A card that does not report its memory is accepted.
        whole: Wait until no other job has a lease or a process on the cards. Implies `alone`.
        group: The PID of a process whose descendants take turns, such as the controller of xdist's workers.
        alone: Wait until the group's other claims on the cards have ended, and keep new ones waiting. The
            group's processes are then no "other jobs", neither here nor for a `hold(leave=)` meanwhile.
            With no `group`, it waits for the claims of every group.
        own: Bytes by UUID that this process has already and that count towards `size`, such as its caches.
        label: Shown to those who wait, and by `gpuprobe status`. Every user of the machine can read it.

    Raises:
        Unsatisfiable: The cards could not serve even if they were idle.
        NoFreeGPU: They stayed busy for `wait`, or our own memory is in the way. It names the holders.
    """
    driver.require_linux()
    cards, amount, seconds = list(dict.fromkeys(uuids)), parse_size(size), parse_duration(wait)
    want = replace(
        ledger.new_entry("claim", label),
        count=len(cards),
        size=amount or None,
        whole=whole,
        group="" if group is None else key_of(group),
        alone=alone or whole,
        own={uuid: max(0, int(had)) for uuid, had in (own or {}).items() if uuid in cards},
    )
    request = Request(
        want,
        Filters(allow_unknown=True),
        lambda: read_cards(cards) if want.takes_memory else [unread(uuid) for uuid in cards],
    )
    ticket = ledger.Ticket()
    if group is None:
        return Lease(admit(request, ticket, seconds, on_wait), ticket)
    _presence(os.getpid()).update()
    return _Turn(admit(request, ticket, seconds, on_wait), ticket)
