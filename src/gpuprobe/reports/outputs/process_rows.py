"""The timeline as flat rows, one for each process: what `Recording.timeline` gives."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

from gpuprobe.recording import LoadSeries, Source
from gpuprobe.reports.report import Report
from gpuprobe.reports.timeline.memory import UNATTRIBUTED, MemoryPoint
from gpuprobe.reports.timeline.merger import Readings
from gpuprobe.reports.timeline.streams import readings_by_source

ProcessRow = dict[str, Any]


class _Share(NamedTuple):
    is_the_jobs: bool | None
    size: int | None


_Shares = dict[int | None, _Share]
"""By PID."""
_Loads = dict[float, float | None]
"""The job's load, by time."""


class _NamedWindow(NamedTuple):
    start: float
    end: float
    name: str


def _shares(memory: MemoryPoint) -> _Shares:
    shares: _Shares = {owner.pid: _Share(owner.kind == "ours", None) for owner in memory.unsized}
    for owner, size in memory.parts.items():
        shares[owner.pid] = _Share(None if owner is UNATTRIBUTED else owner.kind == "ours", size)
    if shares:
        return shares
    return {None: _Share(None if memory.job is None else False, memory.used)}


def _states(memories: Sequence[MemoryPoint]) -> Iterator[tuple[float, _Shares, _Shares]]:
    """Each time at which a GPU's memory changed, its shares with a 0 for who has left, and without."""
    before: _Shares = {}
    for memory in memories:
        shares = _shares(memory)
        if shares == before:
            continue
        left: _Shares = {pid: _Share(old.is_the_jobs, 0) for pid, old in before.items() if pid is not None}
        yield memory.time, shares if memory.reason else left | shares, shares
        before = shares


def _gpu_rows(
    source: Source, uuid: str, memories: Sequence[MemoryPoint], loads: _Loads
) -> Iterator[ProcessRow]:
    """A load that was read together with a sample shares its rows."""
    changes: defaultdict[float, list[_Shares]] = defaultdict(list)
    latest: dict[float, _Shares] = {}
    for time, with_leavers, shares in _states(memories):
        changes[time].append(with_leavers)
        latest[time] = shares
    load: float | None = None
    present: _Shares = {}
    for time in sorted({*changes, *loads}):
        load, earlier_load = loads.get(time, load), load
        present = latest.get(time, present)
        load_matters = load != earlier_load and not source.job_pids.isdisjoint(present)
        unchanged = [present] if load_matters else []
        for shares in changes.get(time, unchanged):
            yield from _rows_at(time, uuid, shares, load)


def _rows_at(time: float, uuid: str, shares: _Shares, load: float | None) -> Iterator[ProcessRow]:
    for pid, (is_the_jobs, size) in shares.items():
        yield {
            "time_s": time,
            "uuid": uuid,
            "pid": pid,
            "ours": is_the_jobs,
            "memory_bytes": size,
            "load_percent": load if is_the_jobs else None,
        }


def _rows_seen_by(source: Source, readings: Sequence[Readings]) -> list[ProcessRow]:
    memories: defaultdict[str, list[MemoryPoint]] = defaultdict(list)
    loads: defaultdict[str, _Loads] = defaultdict(dict)
    for some in readings:
        if isinstance(some, LoadSeries):
            loads[some.uuid].update(zip(some.times, some.job_loads, strict=True))
        else:
            memories[some[0].uuid] += some
    rows = [row for uuid, own in memories.items() for row in _gpu_rows(source, uuid, own, loads[uuid])]
    return sorted(rows, key=itemgetter("time_s"))


def _name_stages(rows: Sequence[ProcessRow], windows: Sequence[_NamedWindow]) -> None:
    """Give each row, in order of time, the latest window to have started among those that cover it."""
    coming = sorted(windows, key=lambda window: (-window.start, window.end))
    started: list[_NamedWindow] = []
    for row in rows:
        # The reading at an edge shows what the span before it did.
        while coming and coming[-1].start < row["time_s"]:
            started.append(coming.pop())
        while started and started[-1].end < row["time_s"]:
            started.pop()
        row["stage"] = started[-1].name if started else None


def _windows(report: Report) -> defaultdict[Source | None, list[_NamedWindow]]:
    """By source. Those of children that only add their stages are under None."""
    windows: defaultdict[Source | None, list[_NamedWindow]] = defaultdict(list)
    for key, span, offset in report.spans():
        if key.kind != "run":
            own = windows[None if span.source.nested else span.source]
            own += [_NamedWindow(start + offset, end + offset, span.name) for start, end in span.windows]
    return windows


def process_rows(report: Report) -> list[ProcessRow]:
    """In order of time. A process is listed by the worker that it belongs to, or else by its GPU's first."""
    seen = {source: _rows_seen_by(source, own) for source, own in readings_by_source(report).items()}
    worker_of = {pid: source for source in seen for pid in source.job_pids}
    first_on = {row["uuid"]: source for source in reversed(seen) for row in seen[source]}
    windows = _windows(report)
    rows = []
    for source, own in seen.items():
        _name_stages(own, windows[source] + windows[None])
        rows += [row for row in own if worker_of.get(row["pid"], first_on[row["uuid"]]) is source]
    return sorted(rows, key=itemgetter("time_s"))
