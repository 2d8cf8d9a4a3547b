"""The one merger of timelines: what each GPU did, from all the sources that watched it.

Each process appears once, and a GPU is unknown only while no source has a reading of it.
"""

from collections.abc import Collection, Iterator

from gpuprobe.recording import Event, Gap, Held, LoadSeries, Sample, Source, Tick, TickBatch
from gpuprobe.reports.report import Report
from gpuprobe.reports.timeline.memory import MemoryHistory, MemoryPoint
from gpuprobe.reports.timeline.owners import Owners, listed_pid

Readings = list[MemoryPoint] | LoadSeries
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
            self.memory.add_gap(MemoryPoint(gap.time, self.uuid, {}, reason=gap.reason))
            self.add_tick(gap.time, None, None, None)

    def take(self) -> list[Readings]:
        self._end_ticks()
        taken: list[Readings] = [self.memory.settled] if self.memory.settled else []
        taken += self._series
        self.memory.settled, self._series = [], []
        return taken


class Merger:
    """Takes sources' events in order of time, and gives out each GPU's readings in batches."""

    def __init__(self, report: Report) -> None:
        self._owners = Owners(report)
        self._gpus = {uuid: _GPUTimeline(uuid) for uuid in report.gpus}

    def add(self, event: Event) -> None:
        """Take the next event."""
        if type(event) is Sample:
            gpu = self._gpus.get(event.uuid)
            if gpu:
                gpu.watchers.setdefault(event.source)
                gpu.memory.add(self._owners.memory(event))
        elif isinstance(event, Tick):
            self._add_tick(event)
        elif isinstance(event, TickBatch):
            self._add_batch(event)
        elif isinstance(event, Gap):
            self._add_gap(event)
        elif isinstance(event, Held):
            self._add_hold(event)

    def take(self) -> Iterator[Readings]:
        """The readings that no later event can change, and that have not been taken."""
        for gpu in self._gpus.values():
            yield from gpu.take()

    def finish(self) -> Iterator[Readings]:
        """All the rest."""
        for gpu in self._gpus.values():
            gpu.memory.settle_all()
        return self.take()

    def _add_gap(self, gap: Gap) -> None:
        for gpu in self._gpus.values():
            if gap.uuid in (None, gpu.uuid):
                gpu.add_gap(gap)

    def _add_hold(self, held: Held) -> None:
        if held.uuid in self._gpus:
            owner = self._owners.owner(held.source, listed_pid(held.source), True)
            self._gpus[held.uuid].memory.set_hold(held.time, owner, held.size)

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
