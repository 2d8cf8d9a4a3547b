"""Spans and their edges. An edge's record goes both to the tally and to the open recordings."""

import atexit
import itertools
import logging
import os
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import partial

from gpuprobe import driver
from gpuprobe._guard import interrupts
from gpuprobe.accounting.figures import Usage
from gpuprobe.accounting.spans import Tally, Timed
from gpuprobe.allocators import ALLOCATORS
from gpuprobe.errors import GPUProbeError
from gpuprobe.measuring.readings import HELD, Gauge, Outlet
from gpuprobe.recording.format import Record, encode, now

_SETTINGS = ("GPUPROBE_SIMULATE", "GPUPROBE_LEASE_DIR", "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER")
_WARNINGS = {
    "driver": "gpuprobe: %s. What it cannot measure is unknown.",
    "file": "gpuprobe: the recording stops here: %s.",
}
_BARE_EDGE = 3
"""The number of keys in the record of an edge that says nothing."""

_numbers = itertools.count(1)
_meters: "weakref.WeakSet[Meter]" = weakref.WeakSet()


class Span:
    """A stretch of time to measure. `edge` begins, pauses, resumes and ends it.

    A `recorded` span goes into every open recording, with its `tags`.
    """

    __slots__ = ("_meter", "_timed", "_usage", "kind", "name", "number", "recorded", "tags")

    def __init__(self, name: str, kind: str = "stage", *, recorded: bool = True, **tags: object) -> None:
        self.name, self.kind, self.recorded, self.tags = name, kind, recorded, tags
        self.number = next(_numbers)
        self._meter: Meter | None = None
        self._timed: Timed | None = None
        self._usage: Usage | None = None

    @property
    def ended(self) -> bool:
        return self._timed is not None

    @property
    def eventful(self) -> bool:
        """False if nothing was seen to change, up to the last edge. Quicker than `usage`."""
        if self._timed:
            return self._timed.eventful
        return self._meter is None or self._meter.eventful(self)

    @property
    def usage(self) -> Usage:
        """The figures; until the span ends, those so far."""
        if self._usage is None:
            if self._timed is None:
                return (
                    self._meter.so_far(self) if self._meter else Usage(0.0, reason="the span has not begun")
                )
            self._usage = self._timed.usage()
        return self._usage

    def revised(self) -> Usage:
        """`usage`, worked out again with what has since been learnt about the context's size."""
        self._usage = None
        return self.usage

    def _entry(self) -> list[object]:
        return [self.number, self.kind, self.name, *([self.tags] if self.tags else ())]


class Meter:
    """Measures this process, or with `root` another one. It raises nothing of its own into the job."""

    def __init__(self, root: int | None = None) -> None:
        self.by = os.urandom(4).hex()
        self.settings = [os.environ.get(name) for name in _SETTINGS]
        self.lock = threading.RLock()
        self._tally = Tally(driver.simulated())
        self._gauge = Gauge(self.by, root, self._emit, self._warn)
        self._warned: set[str] = set()
        self._waiting: list[Callable[[], None]] = []
        self._closed = False
        _meters.add(self)
        with suppress(GPUProbeError):  # first, so that the simulator tidies up after our sampler has gone
            driver.cuda()
        atexit.register(self.close)

    @property
    def in_use(self) -> bool:
        return bool(self._tally.spans)

    @property
    def failure(self) -> str | None:
        """Why the driver will give no readings at all."""
        return self._gauge.link.failure if self._gauge.link else None

    def _warn(self, topic: str, problem: str) -> None:
        if topic not in self._warned:
            self._warned.add(topic)
            logging.getLogger("gpuprobe").warning(_WARNINGS[topic], problem)

    def edge(
        self,
        begin: Sequence[Span] = (),
        end: Sequence[Span] = (),
        pause: Sequence[Span] = (),
        resume: Sequence[Span] = (),
        *,
        quick: bool = False,
        tentative: bool = False,
        holding: bool = False,
        always_write: bool = False,
    ) -> None:
        with self.lock:
            # A finalizer or signal handler may ask for an edge in the middle of one. It goes next.
            busy = bool(self._waiting)
            try:
                self._waiting.append(
                    partial(self._edge, begin, end, pause, resume, quick, tentative, holding, always_write)
                )
                for take in () if busy else self._waiting:
                    take()
            finally:
                if not busy:
                    self._waiting.clear()

    def _edge(
        self,
        begin: Sequence[Span],
        end: Sequence[Span],
        pause: Sequence[Span],
        resume: Sequence[Span],
        quick: bool,
        tentative: bool,
        holding: bool,
        always_write: bool,
    ) -> None:
        tally, gauge = self._tally, self._gauge
        if self._closed or not (begin or tally.spans):
            return
        last = not begin and len(end) >= len(tally.spans)
        record: Record = {"type": "edge", "by": self.by, "t": 0.0}
        if holding:
            record["holding"] = True
        try:
            restating = gauge.restate
            gauge.read(record, quick and not last and tally.running, last)
            if restating and (sizes := self._context_sizes()):
                record["contexts"] = sizes
        except BaseException as error:
            record["t"], gauge.restate = round(now(), 6), True
            if interrupts(error):  # the caller's block will not be entered, or has been left
                record["error"], begin = "the job was interrupted during a reading", ()
                raise
            record["error"] = f"measuring failed with {error!r}"
            self._warn("driver", record["error"])
        finally:
            if tentative and len(record) > _BARE_EDGE:
                end = ()
            written = dict(record) if gauge.outlets else {}
            for key, spans in (("pause", pause), ("end", end), ("begin", begin), ("resume", resume)):
                if spans:
                    record[key] = entries = [s._entry() if key == "begin" else s.number for s in spans]
                    if written and (kept := [e for e, s in zip(entries, spans, strict=True) if s.recorded]):
                        written[key] = kept
            for span in begin:
                span._meter = self
            ended = tally.feed(record)
            for span in end:
                span._timed = span._timed or ended.get(span.number)
            if written and (always_write or len(written) > _BARE_EDGE):
                self._write(written)

    def _context_sizes(self) -> Mapping[str, int]:
        """What this process knows of its contexts' sizes, and a reader of the edge could not work out."""
        return {uuid: level.context.size for uuid, level in self._tally.levels.items() if level.context}

    def _emit(self, record: Record) -> None:
        if record["type"] == "edge":
            self._tally.feed(record)
        self._write(record)

    def _write(self, record: Record) -> None:
        line = encode(record)
        for outlet in self._gauge.outlets:
            outlet.sink.write(line)
            if outlet.sink.error:
                self._warn("file", outlet.sink.error)

    def open(self, outlet: Outlet, span: Span) -> None:
        """Begin `span`, and from its first edge on write to `outlet`."""
        with self.lock:
            self._gauge.add(outlet)
            self.edge([span], always_write=True)

    def shut(self, outlet: Outlet, spans: Sequence[Span]) -> None:
        with self.lock:
            if outlet in self._gauge.outlets:
                try:
                    self.edge(end=spans, always_write=True)
                finally:
                    self._gauge.remove(outlet)
                    outlet.sink.write(encode({"type": "end", "by": self.by, "t": self._tally.time or now()}))

    def so_far(self, span: Span) -> Usage:
        with self.lock:
            self.edge()
            if span.number not in self._tally.spans:
                return Usage(0.0, reason="the span is not running")
            return self._tally.so_far(span.number).usage()

    def eventful(self, span: Span) -> bool:
        return self._tally.eventful(span.number)

    def close(self) -> None:
        """End the recordings that are still open, and the sampler."""
        atexit.unregister(self.close)
        if self.lock.acquire(timeout=2):  # a daemon thread may have been stopped inside an edge
            try:
                for outlet in list(self._gauge.outlets):
                    self.shut(outlet, ())
            finally:
                self.lock.release()
        self._closed = True
        if self._gauge.link:
            self._gauge.link.close()

    def abandon(self) -> None:
        """In a forked child: close what was inherited, and leave it to the parent."""
        atexit.unregister(self.close)
        self._closed, self.lock, self._waiting = True, threading.RLock(), []
        while self._gauge.outlets:
            self._gauge.outlets.pop().sink.close()
        if self._gauge.link:
            self._gauge.link.close(inherited=True)


_current: Meter | None = None
_choosing = threading.RLock()


def process_meter() -> Meter:
    """This process's meter. An idle one is replaced if the environment now means other cards."""
    global _current
    with _choosing:
        if (
            _current
            and not _current.in_use
            and _current.settings != [os.environ.get(name) for name in _SETTINGS]
        ):
            _current.close()
            _current = None
        if _current is None:
            _current = Meter()
            ALLOCATORS.on_release = inner_edge
        return _current


def edge(
    *,
    begin: Sequence[Span] = (),
    end: Sequence[Span] = (),
    pause: Sequence[Span] = (),
    resume: Sequence[Span] = (),
    quick: bool = False,
    tentative: bool = False,
) -> None:
    """Begin, end, pause and resume spans, all on one reading. The first call starts the sampler.

    A `quick` edge is for hot loops. It waits for a fresh reading only if something was seen to change, or
    while such waits stay under 1% of the time. A `tentative` edge ends spans only if it finds no change.
    """
    running = end or pause or resume
    meter = (running[0]._meter if running else None) or (process_meter() if begin or not running else None)
    if meter:
        meter.edge(begin, end, pause, resume, quick=quick, tentative=tentative)


def inner_edge() -> None:
    """Take a reading if anything is being measured."""
    if _current:
        _current.edge()


@contextmanager
def holding(uuid: str) -> Iterator[Callable[[int], None]]:
    """Around a change to a hold. Tell the function that it gives by how many bytes the hold changed."""
    change = 0

    def changed(size: int) -> None:
        nonlocal change
        change += size

    # Another thread's edge in the middle would see the new block, and not yet know it for a hold.
    with _current.lock if _current else nullcontext():
        inner_edge()
        try:
            yield changed
        finally:
            HELD[uuid] = HELD.get(uuid, 0) + change
            if _current:
                _current.edge(holding=True)


def _after_fork() -> None:
    global _current, _choosing
    _current, _choosing = None, threading.RLock()
    HELD.clear()
    for meter in list(_meters):
        meter.abandon()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
