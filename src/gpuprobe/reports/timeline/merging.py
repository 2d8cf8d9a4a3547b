"""The one timeline: what each GPU did, from all the sources that watched it. It is read as it is needed.

Each process appears once, and a GPU is unknown only while no source has a reading of it.
"""

import heapq
import math
from collections.abc import Collection, Iterable, Iterator
from operator import attrgetter

from gpuprobe.recording import Event, Gap, Held, LoadSeries, Sample, Source, Tick, TickBatch
from gpuprobe.reports.report import Report
from gpuprobe.reports.summary import Summary
from gpuprobe.reports.timeline.memory import Memory, MemoryHistory
from gpuprobe.reports.timeline.owners import Owners, listed_pid

NOT_RECORDING = "nothing was recording"
_BATCH = 256
_ROUNDING = 1e-6

Readings = list[Memory] | LoadSeries
"""Some of one GPU's timeline, never empty."""


def job_load(gpu_load: float | None, own_loads: Collection[float | None]) -> float | None:
    """The job's load on a GPU that several of its processes watch, from what each calls its own."""
    if gpu_load is None:
        return None
    known = min(gpu_load, sum(filter(None, own_loads)))
    return None if not known and None in own_loads else known


class _GPUTimeline:
    """One GPU's readings that have not been given out."""

    def __init__(self, uuid: str) -> None:
        self.uuid = uuid
        self.watchers: dict[Source, float | None] = {}
        """The sources that have a reading, with the load that each calls its own."""
        self.memory = MemoryHistory()
        self._ticks: list[tuple[float, float | None, float | None, float | None]] = []
        self._series: list[LoadSeries] = []
        self._ticked = 0.0

    def add_tick(self, time: float, load: float | None, job: float | None, watts: float | None) -> None:
        if time > self._ticked:
            self._ticked = time
        self._ticks.append((self._ticked, load, job, watts))

    def add_series(self, series: LoadSeries) -> None:
        self._end_ticks()
        self._series.append(series)
        self._ticked = max(self._ticked, series.times[-1])

    def _end_ticks(self) -> None:
        if self._ticks:
            self._series.append(LoadSeries(self.uuid, *zip(*self._ticks, strict=True)))
            self._ticks = []

    def add_gap(self, gap: Gap) -> None:
        never_read = self.memory.is_empty and gap.uuid == self.uuid
        watched = gap.source in self.watchers or never_read
        self.watchers.pop(gap.source, None)
        if watched and not self.watchers:
            self.memory.add_gap(Memory(gap.time, self.uuid, {}, reason=gap.reason))
            self.add_tick(gap.time, None, None, None)

    def take(self) -> list[Readings]:
        self._end_ticks()
        taken: list[Readings] = [self.memory.settled] if self.memory.settled else []
        taken += self._series
        self.memory.settled, self._series = [], []
        return taken


class _Merger:
    """Takes the events of all sources, in order of time."""

    def __init__(self, report: Report) -> None:
        self._owners = Owners(report)
        self._gpus = {uuid: _GPUTimeline(uuid) for uuid in report.gpus}

    def merged(self, events: Iterable[Event]) -> Iterator[Readings]:
        for count, event in enumerate(events, start=1):
            if type(event) is Sample:
                self._add_sample(event)
            else:
                self._add_other(event)
            if count % _BATCH == 0 or type(event) is TickBatch:
                yield from self._take()
        for gpu in self._gpus.values():
            gpu.memory.settle_all()
        yield from self._take()

    def _take(self) -> Iterator[Readings]:
        for gpu in self._gpus.values():
            yield from gpu.take()

    def _add_sample(self, sample: Sample) -> None:
        gpu = self._gpus.get(sample.uuid)
        if gpu:
            gpu.watchers.setdefault(sample.source)
            gpu.memory.add(self._owners.memory(sample))

    def _add_other(self, event: Event) -> None:
        if isinstance(event, Tick):
            self._add_tick(event)
        elif isinstance(event, TickBatch):
            self._add_batch(event)
        elif isinstance(event, Gap):
            for gpu in self._gpus.values():
                if event.uuid in (None, gpu.uuid):
                    gpu.add_gap(event)
        elif isinstance(event, Held) and event.uuid in self._gpus:
            owner = self._owners.owner(event.source, listed_pid(event.source), True)
            self._gpus[event.uuid].memory.set_hold(event.time, owner, event.size)

    def _add_tick(self, tick: Tick) -> None:
        for uuid, load, own_load, watts in tick.gpus:
            gpu = self._gpus.get(uuid)
            if gpu:
                gpu.watchers[tick.source] = own_load
                job = own_load if len(gpu.watchers) == 1 else job_load(load, gpu.watchers.values())
                gpu.add_tick(tick.time, load, job, watts)

    def _add_batch(self, batch: TickBatch) -> None:
        """Only a report with one source has batches, so there is nothing to add up."""
        for series in batch.gpus:
            gpu = self._gpus.get(series.uuid)
            if gpu and series.times:
                gpu.watchers.setdefault(batch.source)
                gpu.add_series(series)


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
    return _Merger(report).merged(in_order)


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


def readings_without_holds(report: Report) -> Iterator[Readings]:
    """Like `readings`, but a process's holds stay part of its memory, as the driver shows it."""

    def events(summary: Summary) -> Iterator[Event]:
        return (event for event in _events(report, summary) if not isinstance(event, Held))

    return _merged(report, ((summary, events(summary)) for summary in report.summaries))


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
