"""Makes a lease of a request, waiting in the queue if need be."""

import math
import random
import time
from collections.abc import Callable, Mapping, Sequence

from msgspec.structs import replace

from gpuprobe import _process
from gpuprobe.driver import Device
from gpuprobe.sharing import lease_files, ledger
from gpuprobe.sharing.entries import Entry
from gpuprobe.sharing.placement import Decision, Outlook, judge
from gpuprobe.sharing.requests import OnWait, Request
from gpuprobe.sharing.survey import survey
from gpuprobe.sharing.views import View

_POLL = 0.05
"""Seconds between checks on the leases that we wait for."""
_FIRST_POLL = 0.002
"""A wait that has just begun checks this often, since many leases are short."""
_LOOK_SHARE = 0.002
"""The share of a core for looking at the GPUs while no lease ends."""
_LONGEST_PAUSE = 1.0
_LINGER = 0.4
"""A dead process's memory comes back up to this long after its lease ends."""
_GRACE = 5.0
"""A job that has given up its lease has this long to leave the GPU before waiters give up on that GPU."""
_BACK_OFF = 0.005
"""The longest random pause after two requests took the same GPU at once."""


def admit(
    request: Request, ticket: ledger.Ticket, wait: float, on_wait: OnWait | None = None
) -> list[Device]:
    """Leave a lease on `ticket` and return its GPUs, or raise NoFreeGPU and leave nothing."""
    try:
        return _Admission(request, ticket, wait, on_wait).run()
    except BaseException:
        ticket.withdraw()
        raise


def as_lease(want: Entry, views: Sequence[View]) -> Entry:
    """`want` as a lease on these GPUs, which notes how much its owner uses there already."""
    base = {
        view.uuid: max(0, view.use(want.owner) - want.own.get(view.uuid, 0))
        for view in views
        if view.device.processes is not None
    }
    return replace(want, cards=tuple(view.uuid for view in views), base=base)


class _Admission:
    """One request's way through the queue."""

    def __init__(self, request: Request, ticket: ledger.Ticket, wait: float, on_wait: OnWait | None) -> None:
        self._request = request
        self._want = request.want
        self._ticket = ticket
        self._wait = wait
        self._on_wait = on_wait
        self._start = time.monotonic()
        self._last_departure = -math.inf
        """When something that was in the way last ended."""
        self._last_hope: dict[str, float] = {}
        """By UUID, when nothing but leases was last in the way."""

    def run(self) -> list[Device]:
        """Look at the GPUs again and again, until enough are leased or there is no point in waiting."""
        while True:
            cpu_before = time.process_time()
            entries = ledger.read(self._ticket)
            decision = self._request.decide(entries)
            chosen = decision.ready[: self._request.most]
            if len(chosen) < self._want.count:
                self._refuse_unless_worth_waiting(decision)
                self._stand_in_line(decision)
                if self._on_wait:
                    self._on_wait(f"{self._request}: {decision}")
                self._pause(decision, entries, cost=time.process_time() - cpu_before)
            elif self._take(chosen, entries):
                return [view.device for view in chosen]
            else:
                self._stand_in_line(decision)
                time.sleep(random.SystemRandom().uniform(0, _BACK_OFF))

    def _waited(self) -> float:
        return time.monotonic() - self._start

    def _refuse_unless_worth_waiting(self, decision: Decision) -> None:
        hopeless = decision.outlook(self._want.count) >= Outlook.AFTER_OWN_MEMORY
        if hopeless or self._waited() >= self._wait:
            raise self._request.refusal(decision, min(self._wait, self._waited()))

    def _take(self, chosen: Sequence[View], seen: Mapping[str, Entry]) -> bool:
        """Write the lease, then look for rivals. Of two that race, at least one sees the other."""
        lease = as_lease(self._want, chosen)
        self._ticket.publish(lease)
        entries = ledger.read(self._ticket)
        new_leases = [entry for path, entry in entries.items() if path not in seen and not entry.waiting]
        if not any(_matters(entry, lease, lease.cards) for entry in new_leases):
            return True
        return self._still_fits(lease, entries)

    def _still_fits(self, lease: Entry, entries: Mapping[str, Entry]) -> bool:
        devices = [device for device in self._request.read() if device.uuid in lease.cards]
        views = survey(devices, entries.values())
        return all(judge(self._want, self._request.filters, view).outlook is Outlook.NOW for view in views)

    def _stand_in_line(self, decision: Decision) -> None:
        """Tell the others that we wait, and for which GPUs. Too few to serve us reserve nothing."""
        now = time.monotonic()
        for prospect in decision.prospects:
            if prospect.outlook <= Outlook.AFTER_LEASES:
                self._last_hope[prospect.view.uuid] = now
        hoped_for = tuple(uuid for uuid, when in self._last_hope.items() if now - when < _GRACE)
        if len(hoped_for) < self._want.count:
            hoped_for = ()
        self._ticket.publish(replace(self._want, waiting=True, candidates=_uuids(decision), cards=hoped_for))

    def _pause(self, decision: Decision, entries: Mapping[str, Entry], cost: float) -> None:
        """Sleep until the next look, which has `cost` seconds of CPU, or until something in the way ends."""
        memory_is_coming_back = time.monotonic() - self._last_departure < _LINGER
        seconds = _POLL if memory_is_coming_back else max(_POLL, cost / _LOOK_SHARE)
        seconds = min(seconds, _LONGEST_PAUSE, self._wait - self._waited())
        paths = _entries_in_the_way(self._want, _uuids(decision), entries)
        pids = _processes_in_the_way(decision)

        def something_ended() -> bool:
            return not (all(map(lease_files.is_live, paths)) and all(map(_process.exists, pids)))

        if _sleep_until(something_ended, seconds, step=min(_POLL, _FIRST_POLL + self._waited() / 10)):
            self._last_departure = time.monotonic()


def _uuids(decision: Decision) -> tuple[str, ...]:
    return tuple(prospect.view.uuid for prospect in decision.prospects)


def _matters(entry: Entry, want: Entry, uuids: Sequence[str]) -> bool:
    """Whether `entry` could be in the way of `want` on one of these GPUs."""
    return entry.competes(want) and not set(entry.cards).isdisjoint(uuids)


def _entries_in_the_way(want: Entry, uuids: Sequence[str], entries: Mapping[str, Entry]) -> list[str]:
    """The paths of the leases that matter, and of the waiter just ahead."""
    leases, ahead = [], []
    for path, entry in entries.items():
        if not _matters(entry, want, uuids):
            continue
        if not entry.waiting:
            leases.append(path)
        elif entry.since < want.since:
            ahead.append(path)
    return leases + ahead[-1:]


def _processes_in_the_way(decision: Decision) -> set[int]:
    blocked = [prospect.view for prospect in decision.prospects if prospect.outlook is Outlook.AFTER_OTHERS]
    return {occupant.pid for view in blocked for occupant in view.occupants if occupant.identified}


def _sleep_until(condition: Callable[[], bool], seconds: float, step: float) -> bool:
    """Sleep in growing steps, and return True early once `condition()`."""
    end = time.monotonic() + seconds
    while (left := end - time.monotonic()) > 0:
        time.sleep(min(step, left))
        if condition():
            return True
        step = min(2 * step, _POLL)
    return False
