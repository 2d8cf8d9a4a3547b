"""Spans, and the session that takes their edges. Each edge goes to the tracker and the open recordings."""

import itertools
import os
import threading
from collections.abc import Sequence
from operator import attrgetter

from msgspec import Struct, structs

from gpuprobe import driver
from gpuprobe._guard import Guard, warn
from gpuprobe._time import now
from gpuprobe.accounting.edges import NO_TAGS, Edge, SpanStart, Tags
from gpuprobe.accounting.figures import Usage
from gpuprobe.accounting.spans import SpanTracker, TrackedSpan
from gpuprobe.measuring.connection import Connection, Output
from gpuprobe.measuring.readings import Readings
from gpuprobe.recording.records import EndRecord

_CLOSE_WAIT = 2.0
_numbers = itertools.count(1)
_is_recorded = attrgetter("recorded")


class Span:
    """A named time to measure. `edge` begins, pauses, resumes and ends it."""

    __slots__ = ("_usage", "kind", "name", "number", "recorded", "session", "tags", "tracked")

    def __init__(
        self, name: str, kind: str = "stage", *, recorded: bool = True, tags: Tags = NO_TAGS
    ) -> None:
        """A `recorded` span goes into every open recording, with its `tags`."""
        self.name, self.kind, self.recorded, self.tags = name, kind, recorded, tags
        self.number = next(_numbers)
        self.session: Session | None = None
        """Set when it begins."""
        self.tracked: TrackedSpan | None = None
        """Set when it ends."""
        self._usage: Usage | None = None

    @property
    def ended(self) -> bool:
        """Whether an edge has ended it."""
        return self.tracked is not None

    def _up_to_the_last_edge(self) -> TrackedSpan | None:
        if self.tracked is None and self.session:
            return self.session.so_far(self)
        return self.tracked

    @property
    def eventful(self) -> bool:
        """False if nothing was seen to change, up to the last edge. Quicker than `usage`."""
        tracked = self._up_to_the_last_edge()
        return tracked is None or tracked.eventful

    @property
    def may_have_kept(self) -> bool:
        """False if it had surely left no memory in use at the last edge. Quicker than `usage`."""
        tracked = self._up_to_the_last_edge()
        return tracked is not None and tracked.may_have_kept()

    @property
    def usage(self) -> Usage:
        """The figures. Until the span ends they are those so far, on a new reading each time."""
        if self.session is None:
            return Usage(0.0, reason="the span has not begun")
        if self.tracked is None:
            self.session.edge(EdgeRequest())
            return self.last_usage
        if self._usage is None:
            self._usage = self.tracked.usage()
        return self._usage

    @property
    def last_usage(self) -> Usage:
        """The figures up to the last edge, without a new reading."""
        tracked = self._up_to_the_last_edge()
        return tracked.usage() if tracked else Usage(0.0, reason="the span is not running")

    def revised(self) -> Usage:
        """`usage`, worked out again with what has since been learnt about the context's size."""
        self._usage = None
        return self.usage


class EdgeRequest(Struct):
    """What to do at an edge."""

    begin: Sequence[Span] = ()
    end: Sequence[Span] = ()
    pause: Sequence[Span] = ()
    resume: Sequence[Span] = ()
    quick: bool = False
    """Wait for the driver only if something was seen to change, or such waits have taken little time."""
    unless_kept: bool = False
    """End the spans only if none of them has left memory in use."""
    just_read: bool = False
    """None of the job's code has run since the last edge, so its reading serves if it is recent."""
    holding: bool = False
    """Only a hold has changed since the previous edge."""
    always_write: bool = False
    """Write the edge to the recordings even if it says nothing but its time."""


def _with_spans(edge: Edge, request: EdgeRequest) -> Edge:
    """Name the request's spans in the edge."""
    if request.begin:
        edge.begin = [SpanStart(span.number, span.kind, span.name, span.tags) for span in request.begin]
    if request.end:
        edge.end = [span.number for span in request.end]
    if request.pause:
        edge.pause = [span.number for span in request.pause]
    if request.resume:
        edge.resume = [span.number for span in request.resume]
    return edge


def _as_recorded(edge: Edge, request: EdgeRequest) -> Edge:
    """The edge without the spans that are not to be recorded."""
    if all(map(_is_recorded, (*request.begin, *request.end, *request.pause, *request.resume))):
        return edge
    lists = request.begin, request.end, request.pause, request.resume
    begin, end, pause, resume = ([span for span in spans if span.recorded] for spans in lists)
    recorded = EdgeRequest(begin, end, pause, resume)
    return _with_spans(structs.replace(edge, begin=(), end=(), pause=(), resume=()), recorded)


class Session:
    """Measures this process, or with `root` another one. It raises nothing of its own into the job."""

    def __init__(self, root: int | None = None) -> None:
        self.by = os.urandom(4).hex()
        """Its name in recordings."""
        self.lock = threading.RLock()
        self._tracker = SpanTracker(driver.simulated())
        self._connection = Connection(self.by, root, self._warn_of_file)
        self._readings = Readings(
            self._connection, self._take_late_answer, self._warn_of_driver, own_process=root is None
        )
        self._warned: set[str] = set()
        self._requests: list[EdgeRequest] = []
        self._closed = False

    @property
    def in_use(self) -> bool:
        """Whether any span has begun and not ended."""
        return bool(self._tracker.spans)

    @property
    def failure(self) -> str | None:
        """Why the driver will give no readings at all."""
        client = self._connection.client
        return client.failure if client else None

    def _warn_once(self, topic: str, message: str) -> None:
        if topic not in self._warned:
            self._warned.add(topic)
            warn(message)

    def _warn_of_driver(self, problem: str) -> None:
        self._warn_once("driver", f"{problem}. What it cannot measure is unknown.")

    def _warn_of_file(self, problem: str) -> None:
        self._warn_once("file", f"the recording stops here: {problem}.")

    def edge(self, request: EdgeRequest) -> None:
        """Take an edge. One that a finalizer or signal handler asks for during another goes next."""
        with self.lock:
            if self._requests:
                self._requests.append(request)
                return
            try:
                self._requests.append(request)
                for each in self._requests:
                    if not self._closed and (each.begin or self._tracker.spans):
                        self._take_edge(each)
            finally:
                self._requests.clear()

    def _take_edge(self, request: EdgeRequest) -> None:
        edge = Edge(self.by, 0.0, holding=request.holding)
        try:
            with Guard(lambda error: self._reading_failed(edge, error)):
                self._read(edge, request)
        except BaseException:  # the job's own: its block will not be entered, or has been left
            self._give_up_reading(edge, "the job was interrupted during a reading")
            request.begin = ()
            raise
        finally:
            self._apply(edge, request)

    def _read(self, edge: Edge, request: EdgeRequest) -> None:
        tracker = self._tracker
        if request.just_read and self._readings.is_recent(time := now()):
            edge.t = round(time, 6)
            return
        if self._readings.restate:  # a new recording could not work these out
            edge.contexts = {
                uuid: level.context.size for uuid, level in tracker.levels.items() if level.context
            }
        last = not request.begin and len(request.end) >= len(tracker.spans)
        self._readings.take(edge, quick=request.quick and tracker.running and not last, last=last)

    def _reading_failed(self, edge: Edge, error: Exception) -> None:
        reason = f"measuring failed with {error!r}"
        self._give_up_reading(edge, reason)
        self._warn_of_driver(reason)

    def _give_up_reading(self, edge: Edge, reason: str) -> None:
        edge.t, edge.error = round(now(), 6), reason
        self._readings.restate = True

    def _apply(self, edge: Edge, request: EdgeRequest) -> None:
        self._tracker.take_readings(edge)
        if request.unless_kept and any(span.may_have_kept for span in request.end):
            request.end = ()
        for span in request.begin:
            span.session = self
        for tracked in self._tracker.switch_spans(_with_spans(edge, request)):
            next(span for span in request.end if span.number == tracked.number).tracked = tracked
        if self._connection.outputs:
            self._write(_as_recorded(edge, request), request.always_write)

    def _write(self, edge: Edge, even_if_empty: bool) -> None:
        if even_if_empty or not edge.says_nothing():
            self._connection.write(edge)

    def _take_late_answer(self, edge: Edge) -> None:
        self._tracker.feed(edge)
        self._connection.write(edge)

    def so_far(self, span: Span) -> TrackedSpan | None:
        """A running span, as if it had ended at the last edge."""
        with self.lock:
            return self._tracker.so_far(span.number) if span.number in self._tracker.spans else None

    def look_ahead(self) -> None:
        """Let the sampler get on with the reading of an edge that is about to come."""
        with self.lock:
            if self._tracker.spans and not self._requests:
                self._readings.look_ahead()

    def glance(self) -> None:
        """Take a quick edge, if there is time for it to wait for the driver."""
        if self._readings.budget.allows(now()):
            self.edge(EdgeRequest(quick=True))

    def start_recording(self, output: Output, span: Span) -> None:
        """Begin `span`, and from its first edge on write to `output`."""
        with self.lock:
            self._connection.add(output)
            self._readings.restate = True
            self.edge(EdgeRequest(begin=[span], always_write=True))

    def stop_recording(self, output: Output, spans: Sequence[Span]) -> None:
        """End `spans`, and after that edge write no more to `output`."""
        with self.lock:
            if output not in self._connection.outputs:
                return
            try:
                self.edge(EdgeRequest(end=spans, always_write=True))
            finally:
                self._connection.remove(output)
                output.sink.write(EndRecord(self.by, self._tracker.last_edge.t or now()))

    def close(self) -> None:
        """End the recordings that are still open, and the sampler."""
        if self.lock.acquire(timeout=_CLOSE_WAIT):  # a daemon thread may have been stopped inside an edge
            try:
                for output in list(self._connection.outputs):
                    self.stop_recording(output, ())
            finally:
                self.lock.release()
        self._closed = True
        if self._connection.client:
            self._connection.client.close()

    def disown(self) -> None:
        """In a forked child: close what was inherited, and leave it to the parent."""
        self._closed, self.lock, self._requests = True, threading.RLock(), []
        self._connection.disown()
