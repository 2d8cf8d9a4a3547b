"""Turns a recording's records into events, as they are needed."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

from gpuprobe.accounting.edges import Edge
from gpuprobe.errors import RecordingError
from gpuprobe.recording.events import Event, Gap, Held, LoadSeries, Sample, Tick, TickBatch
from gpuprobe.recording.lines import Lines
from gpuprobe.recording.records import (
    GapRecord,
    NoteRecord,
    ProcessRecord,
    Record,
    Role,
    SampleRecord,
    TickRecord,
)
from gpuprobe.recording.sources import Source

_BATCH = 500


class _SourceEvents:
    """Turns one source's records into events."""

    def __init__(self, source: Source, lines: Lines, origin: float, offset: float) -> None:
        self._source, self._lines = source, lines
        self._origin, self._offset = origin, offset
        self._uuids = [gpu.uuid for gpu in source.gpus]
        self._end = math.inf if source.ended is None else source.ended + offset
        self._roles: dict[int, Role] = {}
        self._last_heard = offset

    def _time(self, moment: float) -> float:
        return (moment - self._origin if moment > self._origin else 0.0) + self._offset

    def _uuid(self, position: int) -> str:
        try:
            return self._uuids[position]
        except IndexError:
            raise self._unlisted() from None

    def _unlisted(self) -> RecordingError:
        return self._lines.damaged("a record is about a GPU that is not listed")

    def events(self, record: Record) -> Sequence[Event]:
        """What one record says, unless the source had stopped by then."""
        if type(record) is SampleRecord:
            return self.sample(record)
        if type(record) is TickRecord:
            return self._tick(record)
        if type(record) is GapRecord:
            return self._gap(record)
        if type(record) is Edge:
            return self._holds(record)
        if type(record) is ProcessRecord:
            self._last_heard = self._time(record.t)
            self._roles[record.pid] = "own" if record.pid == self._source.matched else record.role
        return ()

    def sample(self, record: SampleRecord) -> Sequence[Sample]:
        self._last_heard = time = self._time(record.t)
        if time > self._end:
            return ()
        processes = None if record.processes is None else dict(record.processes)
        if processes and not processes.keys() <= self._roles.keys():
            raise self._lines.damaged("a sample has a process that no record has introduced")
        uuid = self._uuid(record.gpu)
        return (Sample(time, self._source, uuid, record.used, record.hidden, processes, self._roles),)

    def _tick(self, record: TickRecord) -> Sequence[Tick]:
        self._last_heard = time = self._time(record.t)
        if time > self._end:
            return ()
        gpus = [(self._uuid(position), load, job, watts) for position, load, job, watts in record.gpus]
        return (Tick(time, self._source, gpus),)

    def _gap(self, record: GapRecord) -> Sequence[Gap]:
        """A gap with no time was noticed only later. It starts at the sampler's last word."""
        if record.t is not None:
            self._last_heard = self._time(record.t)
        if self._last_heard > self._end:
            return ()
        uuid = None if record.gpu is None else self._uuid(record.gpu)
        return (Gap(self._last_heard, self._source, uuid, record.reason),)

    def _holds(self, edge: Edge) -> Sequence[Held]:
        time = self._time(edge.t)
        if time > self._end:
            return ()
        return [Held(time, self._source, uuid, size) for uuid, size in edge.held.items()]

    def batch(self, ticks: Sequence[TickRecord]) -> Sequence[TickBatch]:
        """Some ticks as one event."""
        if not ticks:
            return ()
        origin, offset = self._origin, self._offset
        times = [(tick.t - origin if tick.t > origin else 0.0) + offset for tick in ticks]
        self._last_heard = max(self._last_heard, times[-1])
        gpus = [loads.until(self._end) for loads in self._by_gpu(times, ticks)]
        return (TickBatch(times[0], self._source, gpus),)

    def _by_gpu(self, times: Sequence[float], ticks: Sequence[TickRecord]) -> Iterator[LoadSeries]:
        """Each GPU's rows of four values are strung together, since slicing that is the quickest way."""
        strung: list[list[float | None]] = [[] for _ in self._uuids]
        try:
            for row in chain.from_iterable(tick.gpus for tick in ticks):
                strung[row[0]].extend(row)
        except IndexError:
            raise self._unlisted() from None
        counts = {len(values) // 4 for values in strung if values}
        times_of = [times] * len(strung) if counts == {len(times)} else self._times_by_gpu(times, ticks)
        for uuid, own_times, values in zip(self._uuids, times_of, strung, strict=True):
            if values:
                yield LoadSeries(uuid, own_times, values[1::4], values[2::4], values[3::4])

    def _times_by_gpu(self, times: Sequence[float], ticks: Sequence[TickRecord]) -> list[list[float]]:
        """A tick leaves out the GPUs where nothing changed."""
        times_of: list[list[float]] = [[] for _ in self._uuids]
        for time, tick in zip(times, ticks, strict=True):
            for row in tick.gpus:
                times_of[row[0]].append(time)
        return times_of


class EventReader:
    """Reads the events of some of a file's sources. Those of one GPU and source are in order of time."""

    def __init__(self, lines: Lines, sources: Mapping[str, Source], origin: float, offset: float) -> None:
        """`origin` is the time of the recording's start, and `offset` is added to every event's time."""
        self._lines = lines
        self._makers = {by: _SourceEvents(source, lines, origin, offset) for by, source in sources.items()}
        has_holds = any(source.has_holds for source in sources.values())
        self._unneeded: list[type[Record]] = [NoteRecord] if has_holds else [NoteRecord, Edge]

    def _events(self, record: Record) -> Sequence[Event]:
        maker = self._makers.get(getattr(record, "by", ""))
        return maker.events(record) if maker else ()

    def in_order(self) -> Iterator[Event]:
        """Every event, in the file's order."""
        for record in self._lines.records(skip=self._unneeded):
            yield from self._events(record)

    def without_ticks(self) -> Iterator[Event]:
        """The events about memory. Ticks are most of a file, and may be left out."""
        for record in self._lines.records(skip=[*self._unneeded, TickRecord]):
            yield from self._events(record)

    def with_ticks_in_batches(self, by: str) -> Iterator[Event]:
        """Much quicker than `in_order`. One source's ticks come in batches, later than its samples."""
        maker = self._makers[by]
        waiting: list[TickRecord] = []
        for record in self._lines.records(skip=self._unneeded):
            if type(record) is TickRecord and record.by == by:
                waiting.append(record)
                if len(waiting) >= _BATCH:
                    yield from maker.batch(waiting)
                    waiting = []
            elif type(record) is SampleRecord and record.by == by:
                yield from maker.sample(record)
            else:
                yield from maker.batch(waiting)
                waiting = []
                yield from self._events(record)
        yield from maker.batch(waiting)
