"""The timeline as named series that have a point only where they change: for traces and CSV."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from gpuprobe.recording import LoadSeries
from gpuprobe.reports.report import Report
from gpuprobe.reports.timeline.memory import MemoryPoint, Owner
from gpuprobe.reports.timeline.merger import Readings
from gpuprobe.reports.timeline.streams import readings


class Point(NamedTuple):
    """A series' value from `time` on. None is unknown."""

    time: float
    uuid: str
    metric: str
    value: float | None
    owner: Owner | None = None
    reason: str | None = None


def _by_owner(memory: MemoryPoint, last: dict[Owner, int | None]) -> Iterator[Point]:
    """An owner that has left gets a last point of 0, and is forgotten."""
    absent = None if memory.job is None else 0
    for owner in [*last, *(owner for owner in memory.parts if owner not in last)]:
        size = memory.parts.get(owner, absent)
        if size != last.get(owner, 0):
            yield Point(memory.time, memory.uuid, "memory_bytes", size, owner, memory.reason)
        if size == 0:
            last.pop(owner, None)
        else:
            last[owner] = size


def _totals(some: Readings) -> Iterator[Point]:
    if isinstance(some, LoadSeries):
        for time, load, job, watts in zip(some.times, some.loads, some.job_loads, some.watts, strict=True):
            yield Point(time, some.uuid, "load_percent", job)
            yield Point(time, some.uuid, "card_load_percent", load)
            yield Point(time, some.uuid, "power_watts", watts)
    else:
        for memory in some:
            yield Point(memory.time, memory.uuid, "card_used_bytes", memory.used, reason=memory.reason)
            yield Point(memory.time, memory.uuid, "footprint_bytes", memory.job, reason=memory.reason)


def points(report: Report) -> Iterator[Point]:
    """Each series is in order of time, and its last point is unknown or 0."""
    totals: dict[tuple[str, str], float | None] = {}
    owners: defaultdict[str, dict[Owner, int | None]] = defaultdict(dict)
    for some in readings(report):
        for point in _totals(some):
            if totals.get((point.uuid, point.metric), -1) != point.value:
                totals[point.uuid, point.metric] = point.value
                yield point
        if isinstance(some, list):
            for memory in some:
                yield from _by_owner(memory, owners[memory.uuid])
