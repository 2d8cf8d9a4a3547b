"""Which cards a request may have now, and why not the others. Pure."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from gpuprobe.sharing.entries import Entry
from gpuprobe.sharing.filters import Filters
from gpuprobe.sharing.views import Occupant, View, memory_of
from gpuprobe.units import GIB, format_size

_LITTLE_MEMORY = 2 * GIB
_LOW_LOAD = 30
"""A desktop keeps a card this busy at most."""
_NAMED = 3


class Outlook(IntEnum):
    """When a card could serve a request."""

    NOW = 0
    AFTER_LEASES = 1
    AFTER_OTHERS = 2
    """Processes without a lease are in the way."""
    AFTER_OURSELVES = 3
    NEVER = 4


@dataclass(frozen=True)
class Verdict:
    view: View
    outlook: Outlook
    reason: str = ""

    def __str__(self) -> str:
        return f"{self.view.device.label} {self.reason or 'is free'}"


class Reservation(NamedTuple):
    waiter: Entry
    due: bool
    """The waiter could have this card now."""


def _some(things: Iterable[object]) -> str:
    names = list(dict.fromkeys(map(str, things)))
    return ", ".join(names[:_NAMED]) + (f" and {len(names) - _NAMED} more" if names[_NAMED:] else "")


def _one_process(view: View) -> bool:
    return view.device.compute_mode == "exclusive"


def _unfit(want: Entry, filters: Filters, view: View) -> str:
    """Why no amount of waiting would help."""
    device = view.device
    if device.error:
        return f"is out of order ({device.error})"
    if view.uuid in filters.exclude:
        return "is excluded"
    if device.compute_mode == "prohibited":
        return "is in prohibited compute mode"
    if view.capacity is not None and (want.size or 0) > view.capacity:
        return f"has only {format_size(view.capacity)} in all"
    unknown = [name for name, reading, _, _ in filters.limits(view) if reading is None]
    if device.free is None and want.size:
        unknown.append("free memory")
    if device.free is None and want.whole and device.processes is None:
        unknown.append("processes")
    if unknown and not filters.allow_unknown:
        return f"does not report its {' or '.join(unknown)} (`allow_unknown` accepts that)"
    return ""


def _intruders(want: Entry, view: View) -> list[Occupant]:
    """The processes that must go first."""
    if _one_process(view) and want.takes_memory:
        return [each for each in view.occupants if each.compute and each.lineage[:1] != (want.owner,)]
    return view.strangers(want) if want.whole else []


def _occupied(want: Entry, filters: Filters, view: View) -> str:
    """Why the card's processes or readings rule it out for now."""
    device = view.device
    if intruders := _intruders(want, view):
        mode = ", in exclusive compute mode" if _one_process(view) else ""
        return f"is in use by {_some(intruders)}{mode}"
    if device.unexplained and (want.whole or (_one_process(view) and want.takes_memory)):
        return f"has {format_size(device.unexplained)} in use by processes that cannot be seen from here"
    for name, reading, limit, unit in filters.limits(view):
        if reading is not None and reading > limit:
            return f"has a {name} of {reading:.0f}{unit}, over {limit:g}{unit}"
    if filters.idle and not view.outer(want):
        used = (device.used or 0) - memory_of(
            each for each in view.occupants if each.lineage[:1] == (want.owner,)
        )
        if used > min(_LITTLE_MEMORY, (view.capacity or 0) / 4):
            return f"has {format_size(used)} in use"
        if (view.load or 0) > _LOW_LOAD:
            return f"has a load of {view.load}%"
    return ""


def _shortage(want: Entry, view: View, room: int) -> str:
    promises = [lease for lease in view.rivals(want) if lease.size]
    users = sorted(view.occupants, key=lambda occupant: -(occupant.memory or 0))
    causes = (
        [f"leased by {_some(f'{each.holder} for {each.amount}' for each in promises)}"] if promises else []
    )
    causes += [f"in use by {_some(users)}"] if users else []
    if view.device.unexplained:
        causes.append(
            f"{format_size(view.device.unexplained)} in use by processes that cannot be seen from here"
        )
    return ", ".join([f"has {format_size(room)} to spare", *causes])


def _contended(want: Entry, view: View, reserved: Sequence[Reservation]) -> str:
    """Why leases, a lack of memory or earlier waiters rule the card out for now."""
    rivals, need = view.rivals(want), want.need(view.uuid)
    if holders := [lease.holder for lease in rivals if lease.excludes(want, _one_process(view))]:
        return f"is leased by {_some(holders)}"
    room = view.room(want) if need else None
    if room is not None and need > room:
        return _shortage(want, view, room)
    outer, due_bytes = view.outer(want), 0
    for waiter, due in reserved:
        # Making way for someone who waits for the lease that we are inside would be a deadlock.
        if waiter.encloses(want) or any(
            lease.competes(waiter) and not lease.encloses(waiter) for lease in outer
        ):
            continue
        blocked = waiter.excludes(want, _one_process(view))
        if room is not None and due:
            due_bytes += waiter.need(view.uuid)
            blocked |= need + due_bytes > room
        elif room is not None:
            passed = sum(lease.size or 0 for lease in rivals if lease.since > waiter.since)
            blocked |= need + due_bytes + passed + waiter.need(view.uuid) > (view.eventual_room(waiter) or 0)
        if blocked:
            return f"is reserved for {waiter.holder}, which came first"
    return ""


def _outlook(want: Entry, view: View, occupied: bool) -> Outlook:
    need, owners = want.need(view.uuid), {lease.owner for lease in view.rivals(want) if lease.takes_memory}
    if need and view.capacity is not None:
        if need > view.capacity - memory_of(
            each for each in view.occupants if each.lineage[:1] == (want.owner,)
        ):
            return Outlook.AFTER_OURSELVES
        if need > (view.eventual_room(want) or 0):
            return Outlook.AFTER_OTHERS
    # A process that we cannot identify is taken to belong to the leases, or containers would have no queue.
    unleased = any(each.identified and owners.isdisjoint(each.lineage) for each in _intruders(want, view))
    return Outlook.AFTER_OTHERS if unleased or (occupied and not owners) else Outlook.AFTER_LEASES


def judge(want: Entry, filters: Filters, view: View, reserved: Sequence[Reservation] = ()) -> Verdict:
    if reason := _unfit(want, filters, view):
        return Verdict(view, Outlook.NEVER, reason)
    occupied = _occupied(want, filters, view)
    if reason := _contended(want, view, () if occupied else reserved) or occupied:
        return Verdict(view, _outlook(want, view, bool(occupied)), reason)
    return Verdict(view, Outlook.NOW)


def reservations(waiters: Iterable[Entry], views: Sequence[View]) -> dict[str, list[Reservation]]:
    """By UUID: each waiter in turn gets the `count` cards of its choice that are nearest to serving it."""
    reserved: dict[str, list[Reservation]] = {view.uuid: [] for view in views}
    for waiter in waiters:
        if waiter.stopped:
            continue
        options = [
            (bool(_contended(waiter, view, reserved[view.uuid])), -(view.room(waiter) or 0), place, view.uuid)
            for place, view in enumerate(views)
            if view.uuid in waiter.cards
        ]
        for blocked, _, _, uuid in sorted(options)[: waiter.count]:
            reserved[uuid].append(Reservation(waiter, not blocked))
    return reserved


@dataclass(frozen=True)
class Decision:
    verdicts: tuple[Verdict, ...]
    ready: tuple[View, ...]
    """The cards that could be had now, the most wanted first."""
    scores: dict[str, float]

    def outlook(self, count: int) -> Outlook:
        outlooks = sorted(verdict.outlook for verdict in self.verdicts)
        return outlooks[count - 1] if count <= len(outlooks) else Outlook.NEVER

    def __str__(self) -> str:
        return "; ".join(map(str, self.verdicts))


def decide(want: Entry, filters: Filters, views: Sequence[View], entries: Iterable[Entry]) -> Decision:
    """`entries` is the ledger, oldest first."""
    reserved = reservations((entry for entry in entries if entry.waiting and entry.since < want.since), views)
    verdicts = tuple(judge(want, filters, view, reserved[view.uuid]) for view in views)
    scores = filters.scores(want, views)
    ready = [verdict.view for verdict in verdicts if verdict.outlook is Outlook.NOW]
    return Decision(verdicts, tuple(filters.arrange(want, ready, scores)), scores)
