"""Chrome trace JSON, for Perfetto: spans as slices, and the cards' readings as counters."""

import itertools
import json
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import Any

import msgspec

from gpuprobe._text import printable
from gpuprobe.reports.fields import figures_json
from gpuprobe.reports.report import Report
from gpuprobe.reports.rows import key_of
from gpuprobe.reports.series import points
from gpuprobe.units import MIB

_Event = dict[str, Any]
_COUNTERS = {
    "card_used_bytes": ("card used", "MiB"),
    "footprint_bytes": ("footprint", "MiB"),
    "load_percent": ("load", "%"),
    "card_load_percent": ("card load", "%"),
    "power_watts": ("power", "W"),
}
# Perfetto shows a \u escape in a name as it is written.
_encode = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False).encode


class _Track:
    """Slices on one track must nest or be apart. This has the outermost ones, in order."""

    def __init__(self, number: int) -> None:
        self.number, self._starts, self._ends = number, array("q"), array("q")

    def take(self, start: int, end: int) -> bool:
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


def _spans(report: Report, numbers: Iterator[int], suffix: str) -> Iterator[_Event]:
    pids = dict(zip(report.sources, numbers, strict=False))
    yield from (_naming(report.labels[source] + suffix, pid) for source, pid in pids.items())
    rows = {row.key: row for row in report.table.rows}
    tracks: dict[tuple[int, str], list[_Track]] = {}
    for span, offset in report.spans():
        pid, row = pids[span.source], rows.get(key_of(span, report.labels))
        details: dict[str, Any] = msgspec.to_builtins(span.tags)
        if row and row.runs == 1 and len(row.sources) == 1 and not span.tags.again:
            details |= figures_json(row.usage) | {"outcome": row.outcome}
            details |= {finding.kind: finding.message for finding in row.findings}
        for window in span.windows:
            start, end = (_microseconds(time + offset) for time in window)
            lanes = tracks.setdefault((pid, span.kind), [])
            while not (track := next((lane for lane in lanes if lane.take(start, end)), None)):
                lanes.append(_Track(next(numbers)))
                yield _naming(f"{span.kind}s", pid, lanes[-1].number)
            yield {
                "ph": "X",
                "name": printable(span.name or "whole run"),
                "cat": span.kind,
                "pid": pid,
                "tid": track.number,
                "ts": start,
                "dur": end - start,
                "args": {name: value for name, value in details.items() if value is not None},
            }


def _cards(report: Report, numbers: Iterator[int], suffix: str) -> Iterator[_Event]:
    """A counter cannot be unknown, so it has no point there, and a slice beside it says so."""
    pids = dict(zip(report.cards, numbers, strict=False))
    for uuid, shown in report.cards.items():
        yield _naming(f"{shown.label} {shown.card.name}{suffix}", pids[uuid])
    tids: dict[tuple[int, str], int] = {}
    unknown: dict[tuple[int, str], tuple[int, str | None]] = {}

    def gap(pid: int, name: str, end: int) -> Iterator[_Event]:
        start, reason = unknown.pop((pid, name))
        if start < end:
            if (pid, name) not in tids:
                tids[pid, name] = next(numbers)
                yield _naming(f"{name} unknown", pid, tids[pid, name])
            text = printable(f"{name} unknown: {reason}" if reason else f"{name} unknown")
            place = {"pid": pid, "tid": tids[pid, name], "ts": start, "dur": end - start}
            yield {"ph": "X", "name": text, "cat": "gap", **place}

    for time, uuid, metric, value, owner, reason in points(report):
        name, unit = (printable(f"memory, {owner.kind}: {owner.name}"), "MiB") if owner else _COUNTERS[metric]
        pid, moment = pids[uuid], _microseconds(time)
        if value is not None:
            if (pid, name) in unknown:
                yield from gap(pid, name, moment)
            counted = {unit: value / MIB if unit == "MiB" else value}
            yield {"ph": "C", "name": name, "pid": pid, "ts": moment, "args": counted}
        elif not owner:
            unknown[pid, name] = moment, reason
    for pid, name in list(unknown):
        yield from gap(pid, name, _microseconds(report.extent[1]))


def trace(report: Report) -> Iterator[str]:
    """The file's text, piece by piece, with every span and reading. PIDs in it only number the tracks."""
    numbers, suffix = itertools.count(1), " (simulated)" * report.simulated
    about = {"simulated": report.simulated, "started": report.started}
    yield f'{{"otherData":{_encode(about)},"displayTimeUnit":"ms","traceEvents":['
    events = itertools.chain(_spans(report, numbers, suffix), _cards(report, numbers, suffix))
    yield from (f"{',' if index else ''}\n{_encode(event)}" for index, event in enumerate(events))
    yield "\n]}\n"
