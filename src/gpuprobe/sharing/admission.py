"""Turns a request into a lease, waiting in the queue if need be."""

import math
import random
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from gpuprobe import driver
from gpuprobe._process import exists
from gpuprobe._text import plural
from gpuprobe.driver import Device
from gpuprobe.errors import NoFreeGPU
from gpuprobe.sharing import ledger
from gpuprobe.sharing.entries import Entry
from gpuprobe.sharing.filters import Filters
from gpuprobe.sharing.placement import Decision, Outlook, decide, judge
from gpuprobe.sharing.survey import survey
from gpuprobe.sharing.views import View
from gpuprobe.units import format_duration, format_size

_POLL = 0.05
"""Seconds between checks on the leases that we wait for."""
_LOOK_SHARE = 0.002
"""The share of a core for looking at the cards while no lease ends."""
_LONGEST_PAUSE = 1.0
_LINGER = 0.4
"""A dead process's memory comes back up to this long after its lease ends."""
_GRACE = 5.0
"""A job that has given up its lease has this long to leave the card before waiters give up on that card."""

OnWait = Callable[[str], None]


class Unsatisfiable(NoFreeGPU):
    """These cards could not serve the request even if they were idle."""


@dataclass(frozen=True)
class Request:
    want: Entry
    """Its `count` is the fewest cards that will do."""
    filters: Filters
    read: Callable[[], Sequence[Device]]
    """Gives the cards to choose from, as they are now."""
    most: int | None = None
    """None takes every card that fits."""
    remark: str = ""
    advice: str = "allow more time with `wait`, or see `gpuprobe status`"

    def __str__(self) -> str:
        want = self.want
        kind = ("idle " if want.whole else "") + ("simulated " if driver.simulated() else "")
        room = f" with {format_size(want.size)} free" if want.size else ""
        return f"{want.count} {kind}{plural(want.count, 'GPU')}{room}{self.remark}"

    def decide(self, entries: Mapping[str, Entry]) -> Decision:
        return decide(self.want, self.filters, survey(self.read(), entries.values()), entries.values())

    def refusal(self, decision: Decision, waited: float = 0) -> NoFreeGPU:
        if decision.outlook(self.want.count) is Outlook.NEVER:
            known = len(decision.verdicts)
            cause = decision if known >= self.want.count else f"only {known} can be used here"
            return Unsatisfiable(
                f"there can never be {self}: {cause}; ask for less, or see `gpuprobe status`"
            )
        if decision.outlook(self.want.count) is Outlook.AFTER_OURSELVES:
            return NoFreeGPU(
                f"could not get {self}: {decision}; free some of this process's own memory first"
            )
        when = f"within {format_duration(waited)}" if waited else "now"
        return NoFreeGPU(f"could not get {self} {when}: {decision}; {self.advice}")


def as_lease(want: Entry, views: Sequence[View]) -> Entry:
    base = {
        view.uuid: max(0, view.use(want.owner) - want.own.get(view.uuid, 0))
        for view in views
        if view.device.processes is not None
    }
    return replace(want, cards=tuple(view.uuid for view in views), base=base)


def _take(request: Request, ticket: ledger.Ticket, chosen: Sequence[View], seen: Mapping[str, Entry]) -> bool:
    """Write the lease, then look for rivals. Of two that race, at least one sees the other."""
    lease = as_lease(request.want, chosen)
    ticket.publish(lease)
    entries = ledger.read(ticket)
    if not any(
        path not in seen and not entry.waiting and _matters(entry, lease) for path, entry in entries.items()
    ):
        return True
    views = survey([device for device in request.read() if device.uuid in lease.cards], entries.values())
    return all(judge(request.want, request.filters, view).outlook is Outlook.NOW for view in views)


def _matters(entry: Entry, want: Entry) -> bool:
    return entry.competes(want) and not set(entry.cards).isdisjoint(want.cards)


def _watch(want: Entry, decision: Decision, entries: Mapping[str, Entry]) -> Callable[[], bool]:
    """A cheap check of whether a lease or process in our way has ended, or the waiter just ahead has left."""
    relevant = {path: entry for path, entry in entries.items() if _matters(entry, want)}
    ahead = [path for path, entry in relevant.items() if entry.waiting and entry.since < want.since]
    paths = [path for path, entry in relevant.items() if not entry.waiting] + ahead[-1:]
    blocked = [verdict.view for verdict in decision.verdicts if verdict.outlook is Outlook.AFTER_OTHERS]
    pids = {occupant.pid for view in blocked for occupant in view.occupants if occupant.identified}
    return lambda: not (all(map(ledger.is_live, paths)) and all(map(exists, pids)))


def _pause(ended: Callable[[], bool], seconds: float, step: float) -> bool:
    """Sleep, and return True early once `ended()`."""
    end = time.monotonic() + seconds
    while (left := end - time.monotonic()) > 0:
        time.sleep(min(step, left))
        if ended():
            return True
        step = min(2 * step, _POLL)
    return False


def admit(
    request: Request, ticket: ledger.Ticket, wait: float, on_wait: OnWait | None = None
) -> list[Device]:
    """Leave a lease on `ticket` and return its cards, or raise NoFreeGPU and leave nothing."""
    try:
        return _queue(request, ticket, wait, on_wait)
    except BaseException:
        ticket.withdraw()
        raise


def _queue(request: Request, ticket: ledger.Ticket, wait: float, on_wait: OnWait | None) -> list[Device]:
    want, start, last_end = request.want, time.monotonic(), -math.inf
    hoped: dict[str, float] = {}
    while True:
        cpu = time.process_time()
        entries = ledger.read(ticket)
        decision = request.decide(entries)
        chosen, now = decision.ready[: request.most], time.monotonic()
        raced = len(chosen) >= want.count
        if raced and _take(request, ticket, chosen, entries):
            return [view.device for view in chosen]
        if not raced and (now >= start + wait or decision.outlook(want.count) >= Outlook.AFTER_OURSELVES):
            raise request.refusal(decision, min(wait, now - start))

        hoped |= {each.view.uuid: now for each in decision.verdicts if each.outlook <= Outlook.AFTER_LEASES}
        cards = tuple(uuid for uuid, when in hoped.items() if now - when < _GRACE)
        pool = tuple(each.view.uuid for each in decision.verdicts)
        ticket.publish(
            replace(want, waiting=True, pool=pool, cards=cards if len(cards) >= want.count else ())
        )
        if raced:
            time.sleep(random.SystemRandom().uniform(0, 0.005))
            continue
        if on_wait:
            on_wait(f"{request}: {decision}")
        pause = _POLL if now - last_end < _LINGER else (time.process_time() - cpu) / _LOOK_SHARE
        pause = min(max(pause, _POLL), _LONGEST_PAUSE, start + wait - now)
        ended = _watch(replace(want, cards=pool), decision, entries)
        if _pause(ended, pause, step=min(_POLL, 0.002 + (now - start) / 10)):
            last_end = time.monotonic()
