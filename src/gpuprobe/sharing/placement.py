"""Which GPUs a request may have now, and when it could have the others. Pure."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum

from gpuprobe.sharing.entries import Entry
from gpuprobe.sharing.filters import Filters
from gpuprobe.sharing.obstacles import Reservation, intruders, why_contended, why_occupied, why_unfit
from gpuprobe.sharing.views import View


class Outlook(IntEnum):
    """When a GPU could serve a request."""

    NOW = 0
    AFTER_LEASES = 1
    AFTER_OTHERS = 2
    """Processes without a lease are in the way."""
    AFTER_OWN_MEMORY = 3
    """The memory of the very process that asks is in the way."""
    NEVER = 4


@dataclass(frozen=True)
class Prospect:
    """When one GPU could serve a request, and why not now."""

    view: View
    outlook: Outlook
    reason: str = ""

    def __str__(self) -> str:
        return f"{self.view.device.label} {self.reason or 'is free'}"


@dataclass(frozen=True)
class Decision:
    """What a request can have, of all the GPUs that it looks at."""

    prospects: tuple[Prospect, ...]
    ready: tuple[View, ...]
    """The GPUs that could be had now, the most wanted first."""
    scores: dict[str, float]

    def outlook(self, count: int) -> Outlook:
        """When `count` of the GPUs could serve."""
        outlooks = sorted(prospect.outlook for prospect in self.prospects)
        return outlooks[count - 1] if count <= len(outlooks) else Outlook.NEVER

    def __str__(self) -> str:
        return "; ".join(map(str, self.prospects))


def decide(want: Entry, filters: Filters, views: Sequence[View], entries: Iterable[Entry]) -> Decision:
    """Judge every GPU, behind those who have waited longer. `entries` is the ledger, oldest first."""
    earlier = [entry for entry in entries if entry.waiting and entry.since < want.since]
    reserved = reservations(earlier, views)
    prospects = tuple(judge(want, filters, view, reserved[view.uuid]) for view in views)
    scores = filters.scores(want, views)
    ready = [prospect.view for prospect in prospects if prospect.outlook is Outlook.NOW]
    return Decision(prospects, tuple(filters.arrange(want, ready, scores)), scores)


def reservations(waiters: Iterable[Entry], views: Sequence[View]) -> dict[str, list[Reservation]]:
    """By UUID: one after the other, each waiter gets the `count` GPUs that are nearest to serving it."""
    reserved: dict[str, list[Reservation]] = {view.uuid: [] for view in views}
    for waiter in waiters:
        if not waiter.stopped:
            _reserve(waiter, views, reserved)
    return reserved


def _reserve(waiter: Entry, views: Sequence[View], reserved: dict[str, list[Reservation]]) -> None:
    options = [view for view in views if view.uuid in waiter.cards]
    blocked = {view.uuid: bool(why_contended(waiter, view, reserved[view.uuid])) for view in options}
    options.sort(key=lambda view: (blocked[view.uuid], -(view.room(waiter) or 0)))
    for view in options[: waiter.count]:
        reserved[view.uuid].append(Reservation(waiter, due=not blocked[view.uuid]))


def judge(want: Entry, filters: Filters, view: View, reserved: Sequence[Reservation] = ()) -> Prospect:
    """When one GPU could serve `want`, given the earlier waiters that have `reserved` it."""
    unfit = why_unfit(want, filters, view)
    if unfit:
        return Prospect(view, Outlook.NEVER, unfit)
    occupied = why_occupied(want, filters, view)
    reason = why_contended(want, view, () if occupied else reserved) or occupied
    if not reason:
        return Prospect(view, Outlook.NOW)
    return Prospect(view, _outlook(want, view, bool(occupied)), reason)


def _outlook(want: Entry, view: View, occupied: bool) -> Outlook:
    """For a GPU that is fit, but cannot be had now."""
    need = want.need(view.uuid)
    if need and view.capacity is not None:
        if need > view.capacity - view.own_memory(want):
            return Outlook.AFTER_OWN_MEMORY
        if need > (view.eventual_room(want) or 0):
            return Outlook.AFTER_OTHERS
    if occupied and _occupied_without_a_lease(want, view):
        return Outlook.AFTER_OTHERS
    return Outlook.AFTER_LEASES


def _occupied_without_a_lease(want: Entry, view: View) -> bool:
    """A process that cannot be identified is taken to have a lease, or containers would have no queue."""
    owners = {lease.owner for lease in view.rivals(want) if lease.takes_memory}
    if not owners:
        return True
    return any(each.identified and owners.isdisjoint(each.lineage) for each in intruders(want, view))
