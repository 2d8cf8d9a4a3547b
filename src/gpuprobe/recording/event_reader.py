"""Turns a recording's records into events, as they are needed."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from gpuprobe.accounting.edges import Edge
from gpuprobe.recording.events import Event, Gap, Held, LoadSeries, Sample, Tick, TickBatch
from gpuprobe.recording.lines import Lines
from gpuprobe.recording.records import (
    GapRecord,
    Loads,
    NoteRecord,
    ProcessRecord,
    Record,
    Role,
    SampleRecord,
    TickRecord,
)
from gpuprobe.recording.sources import Source

_BATCH = 250

_Values = Sequence[float | None]
_Columns = tuple[Sequence[float], _Values, _Values, _Values]
"""One GPU's times, loads, loads of the job, and watts."""


def _ticks_by_gpu(times: Sequence[float], ticks: Sequence[TickRecord]) -> dict[int, _Columns]:
    """By the GPU's position. A tick leaves out the GPUs where nothing changed."""
    found: defaultdict[int, tuple[list[float], list[Loads]]] = defaultdict(lambda: ([], []))
    for time, tick in zip(times, ticks, strict=True):
        for row in tick.gpus:
            own_times, rows = found[row[0]]
            own_times.append(time)
            rows.append(row)
    columns: dict[int, _Columns] = {}
    for position, (own_times, rows) in found.items():
        _, loads, job_loads, watts = zip(*rows, strict=True)
        columns[position] = own_times, loads, job_loads, watts
    return columns


def _alike_ticks_by_gpu(times: Sequence[float], ticks: Sequence[TickRecord]) -> dict[int, _Columns] | None:
    """The same in half the time, if every tick has the same GPUs, as while they are busy. Otherwise None."""
    rows_by_tick = [tick.gpus for tick in ticks]
    if len(set(map(len, rows_by_tick))) > 1:
        return None
    columns: dict[int, _Columns] = {}
    for rows in zip(*rows_by_tick, strict=True):
        positions, loads, job_loads, watts = zip(*rows, strict=True)
        if positions.count(positions[0]) < len(positions):
            return None
        columns[positions[0]] = times, loads, job_loads, watts
    return columns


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
            cause = f"a record is about GPU number {position}, which is not listed"
            raise self._lines.damaged(cause) from None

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
        """Like `events`."""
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
        by_position = _alike_ticks_by_gpu(times, ticks) or _ticks_by_gpu(times, ticks)
        gpus = [LoadSeries(self._uuid(position), *columns) for position, columns in by_position.items()]
        return (TickBatch(times[0], self._source, [series.until(self._end) for series in gpus]),)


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
