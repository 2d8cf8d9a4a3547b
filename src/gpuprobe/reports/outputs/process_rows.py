"""The timeline as flat rows, one for each process: what `Recording.timeline` gives."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

from gpuprobe.recording import LoadSeries, Source
from gpuprobe.reports.report import Report
from gpuprobe.reports.timeline.memory import UNATTRIBUTED, Memory
from gpuprobe.reports.timeline.merging import NOT_RECORDING, readings_without_holds

ProcessRow = dict[str, Any]


class _Share(NamedTuple):
    is_the_jobs: bool | None
    size: int | None


_Shares = dict[int | None, _Share]
"""By PID."""


class _NamedWindow(NamedTuple):
    start: float
    end: float
    name: str


def _shares(memory: Memory) -> _Shares:
    shares: _Shares = {owner.pid: _Share(owner.kind == "ours", None) for owner in memory.unsized}
    for owner, size in memory.parts.items():
        shares[owner.pid] = _Share(None if owner is UNATTRIBUTED else owner.kind == "ours", size)
    if shares:
        return shares
    return {None: _Share(None if memory.job is None else False, memory.used)}


def _states(memories: Sequence[Memory]) -> Iterator[tuple[float, _Shares, _Shares]]:
    """Each time at which a GPU's memory changed, the processes that have left, and the present ones."""
    before: _Shares = {}
    for memory in memories:
        shares = _shares(memory)
        if memory.reason != NOT_RECORDING and shares != before:
            gone = [] if memory.reason else [pid for pid in before if pid is not None and pid not in shares]
            yield memory.time, {pid: _Share(before[pid].is_the_jobs, 0) for pid in gone}, shares
            before = shares


def _gpu_rows(
    uuid: str, memories: Sequence[Memory], loads: dict[float, float | None]
) -> Iterator[ProcessRow]:
    """`loads` are the job's, by time. One that was read together with a sample shares its rows."""
    changes: defaultdict[float, list[_Shares]] = defaultdict(list)
    latest: dict[float, _Shares] = {}
    for time, gone, shares in _states(memories):
        changes[time].append(gone | shares)
        latest[time] = shares
    load: float | None = None
    present: _Shares = {}
    for time in sorted({*changes, *loads}):
        load, earlier_load = loads.get(time, load), load
        present = latest.get(time, present)
        load_matters = load != earlier_load and any(share.is_the_jobs for share in present.values())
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


def _unnamed_rows(report: Report) -> list[ProcessRow]:
    memories: dict[str, list[Memory]] = {uuid: [] for uuid in report.gpus}
    loads: dict[str, dict[float, float | None]] = {uuid: {} for uuid in report.gpus}
    for some in readings_without_holds(report):
        if isinstance(some, LoadSeries):
            loads[some.uuid].update(zip(some.times, some.job_loads, strict=True))
        else:
            memories[some[0].uuid] += some
    for uuid, own in memories.items():
        for memory in own:
            if memory.reason == NOT_RECORDING:  # the end of the recording is no change of load
                loads[uuid].pop(memory.time, None)
    rows = [row for uuid in report.gpus for row in _gpu_rows(uuid, memories[uuid], loads[uuid])]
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
    """In order of time. A row's stage is that of the worker whose process it is, or else of the first."""
    rows = _unnamed_rows(report)
    workers = [source for source in report.sources if source in report.usages]
    by_pid = {pid: source for source in workers for pid in source.job_pids}
    by_worker: defaultdict[Source, list[ProcessRow]] = defaultdict(list)
    for row in rows:
        by_worker[by_pid.get(row["pid"], workers[0])].append(row)
    windows = _windows(report)
    for source, own_rows in by_worker.items():
        _name_stages(own_rows, windows[source] + windows[None])
    return rows
