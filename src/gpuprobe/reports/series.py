"""Readings as named series that have a point only where they change: for traces and CSV. Pure."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from gpuprobe.reports.readings import Activity, Memory, Owner, readings
from gpuprobe.reports.report import Report


class Point(NamedTuple):
    """A series' value from `time` on. None is unknown."""

    time: float
    uuid: str
    metric: str
    value: float | None
    owner: Owner | None = None
    reason: str | None = None


def _memory(memory: Memory, last: dict[Owner, float | None]) -> Iterator[Point]:
    """An owner that has left gets a last point of 0, and is forgotten."""
    absent = 0 if memory.ours is not None else None
    for owner in [*last, *(owner for owner in memory.parts if owner not in last)]:
        size = memory.parts.get(owner, absent)
        if size != last.get(owner, 0):
            yield Point(memory.time, memory.uuid, "memory_bytes", size, owner, memory.reason)
        if size == 0:
            last.pop(owner, None)
        else:
            last[owner] = size


def _totals(reading: Memory | Activity) -> Iterator[Point]:
    if isinstance(reading, Memory):
        yield Point(reading.time, reading.uuid, "card_used_bytes", reading.used, reason=reading.reason)
        yield Point(reading.time, reading.uuid, "footprint_bytes", reading.ours, reason=reading.reason)
    else:
        for uuid, load, ours, power in reading.cards:
            yield Point(reading.time, uuid, "load_percent", ours)
            yield Point(reading.time, uuid, "card_load_percent", load)
            yield Point(reading.time, uuid, "power_watts", power)


def points(report: Report) -> Iterator[Point]:
    """Each series is in order of time, and its last point is unknown or 0."""
    totals: dict[tuple[str, str], float | None] = {}
    owners: defaultdict[str, dict[Owner, float | None]] = defaultdict(dict)
    for reading in readings(report):
        for point in _totals(reading):
            if totals.get((point.uuid, point.metric), -1) != point.value:
                totals[point.uuid, point.metric] = point.value
                yield point
        if isinstance(reading, Memory):
            yield from _memory(reading, owners[reading.uuid])
