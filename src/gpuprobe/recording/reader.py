"""Reads a recording. One pass gives its sources, notes and spans; its samples are read only on request."""

from collections.abc import Iterator

from gpuprobe.accounting.edges import Edge, SpanStart, Tags
from gpuprobe.accounting.figures import Usage
from gpuprobe.accounting.spans import SpanTracker, TrackedSpan
from gpuprobe.recording.event_reader import EventReader
from gpuprobe.recording.lines import Lines
from gpuprobe.recording.records import (
    EndRecord,
    Facts,
    GapRecord,
    GPUsRecord,
    NoteRecord,
    ProcessRecord,
    Record,
    SampleRecord,
    SourceRecord,
    TickRecord,
)
from gpuprobe.recording.recovery import LastInterval
from gpuprobe.recording.sources import Source

_WHOLE = 0
"""The number of the span that covers all of a source's time."""


class RecordedSpan:
    """One run of a stage, test, phase or fixture; or, of kind `run`, all of a source's time."""

    __slots__ = ("_origin", "finished", "kind", "name", "source", "tracked")

    def __init__(self, source: Source, tracked: TrackedSpan, finished: bool, origin: float) -> None:
        self.source, self.tracked, self._origin = source, tracked, origin
        self.kind, self.name = tracked.kind, tracked.name
        self.finished = finished
        """False if the recording ended first."""

    @property
    def number(self) -> int:
        """Unique within the source."""
        return self.tracked.number

    @property
    def tags(self) -> Tags:
        """A fixture's scope and key, and whether a test ran only to confirm a finding."""
        return self.tracked.tags

    @property
    def windows(self) -> list[tuple[float, float]]:
        """Start and end, in seconds from the recording's start. A span that was paused has several."""
        return [
            (window.begin - self._origin, window.finish - self._origin) for window in self.tracked.windows
        ]

    @property
    def usage(self) -> Usage:
        """Its figures. They are final once every span of the recording has been read."""
        return self.tracked.usage()

    def __repr__(self) -> str:
        return f"<recorded {self.kind} {self.name!r}>"


class Reader:
    """A recording as it was when opened."""

    def __init__(self, path: str) -> None:
        """Reads only the header. Raises RecordingError if the file is no recording that we can read."""
        self._lines = Lines(path)
        self.header = self._lines.header()
        self.sources: dict[str, Source] = {}
        """By the `by` of their records. Complete once `spans` has been read to its end, as are the notes."""
        self.notes: dict[tuple[str, str], Facts] = {}
        """By the kind and name of the spans that they are about."""
        self._earlier_pass: dict[str, SpanTracker] = {}

    def spans(self) -> Iterator[RecordedSpan]:
        """Every span, in the order in which they ended. Raises RecordingError at a damaged record.

        A later pass knows each context's final size from the start.
        """
        trackers: dict[str, SpanTracker] = {}
        for record in self._lines.records(skip=[SampleRecord, TickRecord, GapRecord]):
            if type(record) is not Edge:
                self._learn(record)
                continue
            tracker = trackers.get(record.by) or self._start_tracking(trackers, record)
            if record.held:
                self.sources[record.by].has_holds = True
            for tracked in tracker.feed(record):
                yield RecordedSpan(self.sources[record.by], tracked, True, self.header.t)
        self._earlier_pass = trackers
        yield from self._still_open(trackers)

    def events(self, offset: float = 0.0) -> EventReader:
        """Samples, ticks, holds and gaps, with `offset` added to their times. Read `spans` first."""
        return EventReader(self._lines, self.sources, self.header.t, offset)

    def _source(self, by: str) -> Source:
        if by not in self.sources:
            raise self._lines.damaged("a record is about a process that has not started recording")
        return self.sources[by]

    def _learn(self, record: Record) -> None:
        if isinstance(record, NoteRecord):
            self.notes[record.kind, record.name] = record.facts
        elif isinstance(record, ProcessRecord):
            self._source(record.by).learn_process(record)
        elif isinstance(record, GPUsRecord):
            self._source(record.by).learn_gpus(record)
        elif isinstance(record, SourceRecord):
            source = Source(record.pid, record.host, record.label, record.nested)
            self.sources.setdefault(record.by, source).ended = None
        elif isinstance(record, EndRecord):
            self._source(record.by).ended = record.t - self.header.t

    def _start_tracking(self, trackers: dict[str, SpanTracker], first: Edge) -> SpanTracker:
        """The span of kind `run` begins at a source's first edge."""
        first.begin = [SpanStart(_WHOLE, "run", self._source(first.by).label or ""), *first.begin]
        earlier = self._earlier_pass.get(first.by)
        trackers[first.by] = SpanTracker(self.header.simulated, earlier.contexts if earlier else ())
        return trackers[first.by]

    def _still_open(self, trackers: dict[str, SpanTracker]) -> Iterator[RecordedSpan]:
        rebuilt = self._rebuilt_edges(trackers)
        for by, tracker in trackers.items():
            source, last = self.sources[by], tracker.last_edge
            edge = rebuilt.get(by) or Edge(by, last.t, error=last.error)
            edge.end = list(reversed(tracker.spans))
            for tracked in tracker.feed(edge):
                finished = tracked.number == _WHOLE and source.ended is not None
                yield RecordedSpan(source, tracked, finished, self.header.t)

    def _rebuilt_edges(self, trackers: dict[str, SpanTracker]) -> dict[str, Edge | None]:
        """A last edge for each source that was killed, or is still running."""
        killed = {by: self.sources[by] for by in trackers if self.sources[by].ended is None}
        if not killed:
            return {}
        intervals = {
            source: LastInterval(source, trackers[by].last_edge.t, self.header.t)
            for by, source in killed.items()
        }
        for event in self.events().in_order():
            if event.source in intervals:
                intervals[event.source].feed(event)
        return {by: intervals[source].edge() for by, source in killed.items()}
