"""Chrome trace JSON, for Perfetto: spans as slices, and the GPUs' readings as counters."""

import itertools
import json
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import Any

import msgspec

from gpuprobe._text import printable
from gpuprobe.recording import RecordedSpan
from gpuprobe.reports.fields import figures_json
from gpuprobe.reports.report import Report
from gpuprobe.reports.rows import Row
from gpuprobe.reports.table import simulated_remark
from gpuprobe.reports.timeline.series import Point, points
from gpuprobe.units import MIB

_Event = dict[str, Any]
_COUNTERS = {
    "card_used_bytes": ("GPU used", "MiB"),
    "footprint_bytes": ("footprint", "MiB"),
    "load_percent": ("load", "%"),
    "card_load_percent": ("GPU load", "%"),
    "power_watts": ("power", "W"),
}
# Perfetto shows a \u escape in a name as it is written.
_encode = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False).encode


class _Track:
    """Slices on one track must nest or be apart. This has the outermost ones, in order."""

    def __init__(self, number: int) -> None:
        self.number, self._starts, self._ends = number, array("q"), array("q")

    def take(self, start: int, end: int) -> bool:
        """Add a slice, if it fits."""
        first, last = bisect_right(self._ends, start), bisect_left(self._starts, end)
        if first < last and not (start <= self._starts[first] and self._ends[last - 1] <= end):
            return False
        if start < end:
            self._starts[first:last], self._ends[first:last] = array("q", [start]), array("q", [end])
        return True


def _microseconds(seconds: float) -> int:
    return round(seconds * 1e6)


def _naming(name: str, pid: int, tid: int | None = None) -> _Event:
    what = "process_name" if tid is None else "thread_name"
    return {"ph": "M", "name": what, "pid": pid, "tid": tid or pid, "args": {"name": printable(name)}}


def _has_figures_of(row: Row, span: RecordedSpan) -> bool:
    """Whether a row's figures are those of this span alone."""
    if row.runs > 1 or len(row.sources) > 1:
        return False
    if row.attempt:
        return (row.attempt.span.source, row.attempt.span.number) == (span.source, span.number)
    return True


def _arguments(span: RecordedSpan, row: Row | None) -> dict[str, object]:
    details: dict[str, object] = msgspec.to_builtins(span.tags)
    if row and _has_figures_of(row, span):
        details |= figures_json(row.usage) | {"outcome": row.outcome}
        details |= {finding.kind: finding.message for finding in row.findings}
    return {name: value for name, value in details.items() if value is not None}


def _spans(report: Report, numbers: Iterator[int], suffix: str) -> Iterator[_Event]:
    pids = dict(zip(report.sources, numbers, strict=False))
    for source, pid in pids.items():
        yield _naming(report.labels[source] + suffix, pid)
    rows = {row.key: row for row in (*report.of_kind("run"), *report.rows)}
    tracks: dict[tuple[int, str], list[_Track]] = {}
    for key, span, offset in report.spans():
        pid, arguments = pids[span.source], _arguments(span, rows.get(key))
        own_tracks = tracks.setdefault((pid, span.kind), [])
        for begin, finish in span.windows:
            start, end = _microseconds(begin + offset), _microseconds(finish + offset)
            while not (track := _first_to_take(own_tracks, start, end)):
                own_tracks.append(_Track(next(numbers)))
                yield _naming(f"{span.kind}s", pid, own_tracks[-1].number)
            name = printable(span.name or "whole run")
            yield {**_slice(name, span.kind, pid, track.number, start, end), "args": arguments}


def _first_to_take(tracks: list[_Track], start: int, end: int) -> _Track | None:
    return next((track for track in tracks if track.take(start, end)), None)


def _slice(name: str, category: str, pid: int, tid: int, start: int, end: int) -> _Event:
    return {"ph": "X", "name": name, "cat": category, "pid": pid, "tid": tid, "ts": start, "dur": end - start}


class _Counters:
    """A counter cannot be unknown, so it has no point there, and a slice beside it says so."""

    def __init__(self, numbers: Iterator[int]) -> None:
        self._numbers = numbers
        self._tids: dict[tuple[int, str], int] = {}
        self._unknown: dict[tuple[int, str], tuple[int, str | None]] = {}

    def add(self, pid: int, point: Point) -> Iterator[_Event]:
        if point.owner:
            name, unit = printable(f"memory, {point.owner.kind}: {point.owner.name}"), "MiB"
        else:
            name, unit = _COUNTERS[point.metric]
        moment = _microseconds(point.time)
        if point.value is None:
            if not point.owner:
                self._unknown[pid, name] = moment, point.reason
            return
        if (pid, name) in self._unknown:
            yield from self._end_gap(pid, name, moment)
        value = point.value / MIB if unit == "MiB" else point.value
        yield {"ph": "C", "name": name, "pid": pid, "ts": moment, "args": {unit: value}}

    def _end_gap(self, pid: int, name: str, end: int) -> Iterator[_Event]:
        start, reason = self._unknown.pop((pid, name))
        if start >= end:
            return
        if (pid, name) not in self._tids:
            self._tids[pid, name] = next(self._numbers)
            yield _naming(f"{name} unknown", pid, self._tids[pid, name])
        text = printable(f"{name} unknown: {reason}" if reason else f"{name} unknown")
        yield _slice(text, "gap", pid, self._tids[pid, name], start, end)

    def finish(self, end: int) -> Iterator[_Event]:
        for pid, name in list(self._unknown):
            yield from self._end_gap(pid, name, end)


def _gpus(report: Report, numbers: Iterator[int], suffix: str) -> Iterator[_Event]:
    pids = dict(zip(report.gpus, numbers, strict=False))
    for uuid, gpu in report.gpus.items():
        yield _naming(f"{gpu.label} {gpu.about.name}{suffix}", pids[uuid])
    counters = _Counters(numbers)
    for point in points(report):
        yield from counters.add(pids[point.uuid], point)
    yield from counters.finish(_microseconds(report.extent[1]))


def trace(report: Report) -> Iterator[str]:
    """The file's text, piece by piece, with every span and reading. PIDs in it only number the tracks."""
    numbers, suffix = itertools.count(1), simulated_remark(report.simulated)
    about = {"simulated": report.simulated, "started": report.started}
    yield f'{{"otherData":{_encode(about)},"displayTimeUnit":"ms","traceEvents":['
    events = itertools.chain(_spans(report, numbers, suffix), _gpus(report, numbers, suffix))
    yield from (f"{',' if index else ''}\n{_encode(event)}" for index, event in enumerate(events))
    yield "\n]}\n"
