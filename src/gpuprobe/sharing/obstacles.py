"""Why a request cannot have a GPU. Each rule gives a reason that follows the GPU's name, or "". Pure."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gpuprobe.sharing.entries import Entry
from gpuprobe.sharing.filters import Filters
from gpuprobe.sharing.views import Occupant, View
from gpuprobe.units import GIB, format_size

_LITTLE_MEMORY = 2 * GIB
_LOW_LOAD = 30
"""A desktop keeps a GPU this busy at most."""
_MOST_NAMES = 3


class Reservation(NamedTuple):
    """An earlier waiter's place in line for one GPU."""

    waiter: Entry
    due: bool
    """The waiter could have this GPU now."""


def _some(things: Iterable[object]) -> str:
    names = list(dict.fromkeys(map(str, things)))
    text = ", ".join(names[:_MOST_NAMES])
    if len(names) > _MOST_NAMES:
        text += f" and {len(names) - _MOST_NAMES} more"
    return text


def _hidden_use(view: View) -> str:
    return f"{format_size(view.device.unexplained)} in use by processes that cannot be seen from here"


def why_unfit(want: Entry, filters: Filters, view: View) -> str:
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
    missing = _missing_readings(want, filters, view)
    if missing and not filters.allow_unknown:
        return f"does not report its {' or '.join(missing)} (`allow_unknown` accepts that)"
    return ""


def _missing_readings(want: Entry, filters: Filters, view: View) -> list[str]:
    missing = [ceiling.name for ceiling in filters.ceilings(view) if ceiling.reading is None]
    if view.device.free is None:
        if want.size:
            missing.append("free memory")
        if want.whole and view.device.processes is None:
            missing.append("processes")
    return missing


def why_occupied(want: Entry, filters: Filters, view: View) -> str:
    """Why the GPU's processes or readings rule it out for now."""
    return (
        _why_not_alone(want, view) or _why_over_a_ceiling(filters, view) or _why_not_idle(want, filters, view)
    )


def _must_be_the_only_process(want: Entry, view: View) -> bool:
    return view.admits_one_process and want.takes_memory


def intruders(want: Entry, view: View) -> list[Occupant]:
    """The processes that must go first."""
    if _must_be_the_only_process(want, view):
        return [occupant for occupant in view.occupants if occupant.compute and occupant.key != want.owner]
    return view.strangers(want) if want.whole else []


def _why_not_alone(want: Entry, view: View) -> str:
    in_the_way = intruders(want, view)
    if in_the_way:
        mode = ", in exclusive compute mode" if view.admits_one_process else ""
        return f"is in use by {_some(in_the_way)}{mode}"
    must_be_alone = want.whole or _must_be_the_only_process(want, view)
    if must_be_alone and view.device.unexplained:
        return f"has {_hidden_use(view)}"
    return ""


def _why_over_a_ceiling(filters: Filters, view: View) -> str:
    for name, reading, limit, unit in filters.ceilings(view):
        if reading is not None and reading > limit:
            return f"has a {name} of {reading:.0f}{unit}, over {limit:g}{unit}"
    return ""


def _why_not_idle(want: Entry, filters: Filters, view: View) -> str:
    if not filters.idle or view.outer(want):
        return ""
    used = (view.device.used or 0) - view.own_memory(want)
    if used > min(_LITTLE_MEMORY, (view.capacity or 0) / 4):
        return f"has {format_size(used)} in use"
    if (view.load or 0) > _LOW_LOAD:
        return f"has a load of {view.load}%"
    return ""


def why_contended(want: Entry, view: View, reserved: Sequence[Reservation]) -> str:
    """Why leases, a lack of memory or earlier waiters rule the GPU out for now."""
    holders = [lease.holder for lease in view.rivals(want) if lease.excludes(want, view.admits_one_process)]
    if holders:
        return f"is leased by {_some(holders)}"
    need = want.need(view.uuid)
    room = view.room(want) if need else None
    if room is not None and need > room:
        return _describe_shortage(want, view, room)
    waiter = _first_waiter_in_the_way(want, view, reserved, room)
    return f"is reserved for {waiter.holder}, which came first" if waiter else ""


def _describe_shortage(want: Entry, view: View, room: int) -> str:
    parts = [f"has {format_size(room)} to spare"]
    promises = [f"{lease.holder} for {lease.amount}" for lease in view.rivals(want) if lease.size]
    if promises:
        parts.append(f"leased by {_some(promises)}")
    if view.occupants:
        largest_first = sorted(view.occupants, key=lambda occupant: -(occupant.memory or 0))
        parts.append(f"in use by {_some(largest_first)}")
    if view.device.unexplained:
        parts.append(_hidden_use(view))
    return ", ".join(parts)


def _first_waiter_in_the_way(
    want: Entry, view: View, reserved: Sequence[Reservation], room: int | None
) -> Entry | None:
    """The earliest waiter that `want` would delay. `room` is None where memory does not matter."""
    taken = want.need(view.uuid)  # by `want`, and by the waiters so far that are due
    for waiter, due in reserved:
        if _would_deadlock(want, waiter, view):
            continue
        if waiter.excludes(want, view.admits_one_process):
            return waiter
        if room is None:
            continue
        if due:
            taken += waiter.need(view.uuid)
            if taken > room:
                return waiter
        elif taken > _spare_beside(waiter, want, view):
            return waiter
    return None


def _would_deadlock(want: Entry, waiter: Entry, view: View) -> bool:
    """Whether `waiter` is an ancestor of `want`, or waits for a lease inside which `want` lies."""
    if waiter.encloses(want):
        return True
    return any(lease.competes(waiter) and not lease.encloses(waiter) for lease in view.outer(want))


def _spare_beside(waiter: Entry, want: Entry, view: View) -> int:
    """The bytes that later requests can still take without delaying a waiter that is not yet due."""
    passed_it = sum(lease.size or 0 for lease in view.rivals(want) if lease.since > waiter.since)
    return (view.eventual_room(waiter) or 0) - waiter.need(view.uuid) - passed_it
