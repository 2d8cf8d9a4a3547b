"""Streams a report's events through the merger, so that memory stays flat however long the run."""

import heapq
import math
from collections.abc import Collection, Iterable, Iterator
from operator import attrgetter

from gpuprobe.recording import Event, Gap, Held, Source, TickBatch
from gpuprobe.reports.report import Report
from gpuprobe.reports.summary import Summary
from gpuprobe.reports.timeline.merger import Merger, Readings

NOT_RECORDING = "nothing was recording"
_BATCH = 150
_ROUNDING = 1e-6


def _until_each_stops(events: Iterable[Event], ends: dict[Source, float]) -> Iterator[Event]:
    """With a gap where each source of `ends` stops, and nothing of it after that.

    A nested source's samples repeat its parent's, so only its holds are kept.
    """
    running = {source: end + _ROUNDING for source, end in ends.items()}
    first_end = min(running.values(), default=math.inf)
    for event in events:
        source = event.source
        if source.nested:
            if type(event) is Held:
                yield event
            continue
        if source in ends and event.time > running.get(source, -math.inf):
            continue
        while event.time > first_end:
            stopping = min(running, key=running.__getitem__)
            del running[stopping]
            first_end = min(running.values(), default=math.inf)
            yield Gap(ends[stopping], stopping, None, NOT_RECORDING)
        if type(event) is TickBatch:
            event.gpus = [series.until(running[source]) for series in event.gpus]
        yield event
    for source in sorted(running, key=running.__getitem__):
        yield Gap(ends[source], source, None, NOT_RECORDING)


def _merged(report: Report, streams: Iterable[tuple[Summary, Iterable[Event]]]) -> Iterator[Readings]:
    bounded = []
    for summary, events in streams:
        offset = report.offset(summary)
        ends = {source: summary.wholes[source].windows[-1][1] + offset for source in summary.usages}
        bounded.append(_until_each_stops(events, ends))
    in_order = bounded[0] if len(bounded) == 1 else heapq.merge(*bounded, key=attrgetter("time"))
    merger, waiting = Merger(report), 0
    for event in in_order:
        merger.add(event)
        waiting += 1
        if waiting >= _BATCH:
            yield from merger.take()
            waiting = 0
    yield from merger.finish()


def _events(report: Report, summary: Summary) -> Iterator[Event]:
    reader = summary.reader.events(report.offset(summary))
    watchers = [source for source in report.sources if not source.nested]
    for by, source in summary.reader.sources.items():
        if watchers == [source] and source in summary.usages:
            return reader.with_ticks_in_batches(by)
    return reader.in_order()


def readings(report: Report) -> Iterator[Readings]:
    """Each GPU's memory is in order of time, and ends with a gap. So does its load."""
    return _merged(report, ((summary, _events(report, summary)) for summary in report.summaries))


def readings_by_source(report: Report) -> dict[Source, list[Readings]]:
    """What each rank or worker saw by itself. Holds stay part of their process, as the driver shows it."""
    mergers = {source: Merger(report) for source in report.sources if not source.nested}
    for summary in report.summaries:
        for event in summary.reader.events(report.offset(summary)).in_order():
            if event.source in mergers and not isinstance(event, Held):
                mergers[event.source].add(event)
    return {source: list(merger.finish()) for source, merger in mergers.items()}


def most_of_neighbours(report: Report, uuids: Collection[str]) -> int | None:
    """The most that others had on one of these GPUs. Workers are no neighbours of each other."""
    streams = [(each, each.reader.events(report.offset(each)).without_ticks()) for each in report.summaries]
    sizes = (
        memory.others
        for some in _merged(report, streams)
        if isinstance(some, list) and some[0].uuid in uuids
        for memory in some
    )
    return max((size for size in sizes if size is not None), default=None)
