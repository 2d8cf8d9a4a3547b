"""Takes spans' edges: reads the pools, asks the sampler, and tells the tally and the files."""

import atexit
import itertools
import logging
import os
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from gpuprobe import driver
from gpuprobe.pools import POOLS, PoolReading
from gpuprobe.recording.figures import Usage
from gpuprobe.recording.format import Record, Sink, encode, now
from gpuprobe.recording.link import INTERVAL, Link
from gpuprobe.recording.tally import Tally, Timed

_WAIT_SHARE = 0.01
"""Quick edges spend at most this share of the time on readings that are unlikely to say anything new."""
_WAIT_BURST = 0.02
_RESTARTS = 3
_SETTINGS = ("GPUPROBE_SIMULATE", "GPUPROBE_LEASE_DIR", "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER")
_EMPTY_POOL = PoolReading()

_numbers = itertools.count(1)
_held: dict[str, int] = {}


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
    def eventful(self) -> bool:
        """False for an ended span in which nothing was seen to change. Quicker than `usage`."""
        return self._timed is None or self._timed.eventful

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


@dataclass(eq=False)
class Outlet:
    """An open recording, and what it asks of the sampler."""

    sink: Sink
    interval: float = INTERVAL
    peers: Collection[int] = ()
    samples: bool = True


class Meter:
    """Measures this process, or with `root` another one. It never raises into the job."""

    def __init__(self, root: int | None = None) -> None:
        self.by = os.urandom(4).hex()
        self.simulated = driver.simulated()
        self.settings = [os.environ.get(name) for name in _SETTINGS]
        self.problem: str | None = None
        """The first thing that went wrong."""
        self._root = root
        self._tally = Tally(self.simulated)
        self._outlets: list[Outlet] = []
        self._link: Link | None = None
        self._restarts = _RESTARTS
        self._pools: dict[str, PoolReading] = {}
        self._held: dict[str, int] = {}
        self._restate = True
        self._credit, self._credited = _WAIT_BURST, now()
        self._lock = threading.RLock()
        self._waiting: list[Callable[[], None]] = []
        self._closed = False
        atexit.register(self.close)

    @property
    def in_use(self) -> bool:
        return bool(self._tally.spans)

    @property
    def failure(self) -> str | None:
        """Why the driver will give no readings at all."""
        return self._link.failure if self._link else None

    def warn(self, problem: str) -> None:
        if self.problem is None:
            self.problem = problem
            logging.getLogger("gpuprobe").warning("gpuprobe: %s. What it cannot measure is unknown.", problem)

    def edge(
        self,
        begin: Sequence[Span] = (),
        end: Sequence[Span] = (),
        pause: Sequence[Span] = (),
        resume: Sequence[Span] = (),
        *,
        quick: bool = False,
        holding: bool = False,
        always_write: bool = False,
    ) -> None:
        with self._lock:
            # A finalizer or signal handler may ask for an edge in the middle of one. It goes next.
            self._waiting.append(partial(self._edge, begin, end, pause, resume, quick, holding, always_write))
            if len(self._waiting) > 1:
                return
            try:
                for take in self._waiting:
                    take()
            finally:
                self._waiting.clear()

    def _edge(
        self,
        begin: Sequence[Span],
        end: Sequence[Span],
        pause: Sequence[Span],
        resume: Sequence[Span],
        quick: bool,
        holding: bool,
        always_write: bool,
    ) -> None:
        if self._closed or not (begin or self._tally.spans):
            return
        last = not begin and len(end) >= len(self._tally.spans)
        record: Record = {"type": "edge", "by": self.by, "t": 0.0}
        try:
            self._read(record, quick and not last and self._tally.running, last)
        except Exception as error:
            record["t"], record["error"] = now(), f"measuring failed with {error!r}"
            self.warn(record["error"])
        if holding:
            record["holding"] = True
        written = dict(record)
        for key, spans in (("pause", pause), ("end", end), ("begin", begin), ("resume", resume)):
            if spans:
                entries: list[Any] = [span.number for span in spans]
                if key == "begin":
                    entries = [
                        [s.number, s.kind, s.name, s.tags] if s.tags else [s.number, s.kind, s.name]
                        for s in spans
                    ]
                record[key] = entries
                if recorded := [entry for entry, span in zip(entries, spans, strict=True) if span.recorded]:
                    written[key] = recorded
        for span in begin:
            span._meter = self
        ended = self._tally.feed(record)
        for span in end:
            span._timed = span._timed or ended.get(span.number)
        if always_write or len(written) > 3:
            self.write(written)

    def _read(self, record: Record, quick: bool, last: bool) -> None:
        """Put into `record` whatever has changed since the previous edge."""
        first = self._link is None
        link = self._link or self._connect()
        trouble = link.catch_up()
        if link.died:
            record["lost"] = trouble
            link = self._replace(link)
            trouble = link.catch_up()
        record["t"] = time = round(now(), 6)
        if link.late:
            late, link.late = {**record, "cards": link.late, "error": "the answer came late"}, None
            self._tally.feed(late)
            self.write(late)
        active = [] if self._root else POOLS.active()
        if active is None:  # a graph is being captured
            return
        pools_grew = self._read_pools(record, POOLS.read(active, driver.cuda().contexts()) if active else {})
        if self._root is None and (_held != self._held or (self._restate and _held)):
            record["held"] = self._held = dict(_held)

        self._credit = min(_WAIT_BURST, self._credit + (time - self._credited) * _WAIT_SHARE)
        self._credited = time
        if not trouble and (not quick or link.news or pools_grew or self._restate or self._credit > 0):
            readings = link.read(time, self._restate, not last)
            self._credit = max(-_WAIT_BURST, self._credit - (now() - time))
            if readings is None:
                trouble = link.catch_up() or "the NVIDIA driver did not answer in time"
            else:
                self._note(record, readings)
        if trouble and not (first and link.nothing_of_ours_yet()):
            record["error"] = trouble
            self.warn(trouble)

    def _read_pools(self, record: Record, readings: dict[str, PoolReading]) -> bool:
        """Returns whether their reserved memory changed, which the driver's figure must then match."""
        resized = False
        for uuid in {**readings, **self._pools}:
            reading, before = readings.get(uuid, _EMPTY_POOL), self._pools.get(uuid, _EMPTY_POOL)
            if reading != before or (self._restate and reading != _EMPTY_POOL):
                record.setdefault("pools", {})[uuid] = reading
                self._pools[uuid] = reading.at_rest()
                resized |= not reading.reserved == reading.reserved_peak == before.reserved
        return resized

    def _note(self, record: Record, readings: dict[str, dict[str, Any]]) -> None:
        if readings:
            record["cards"] = readings
        if self._restate:
            self._restate = False
            if sizes := {
                uuid: level.context.size for uuid, level in self._tally.levels.items() if level.context
            }:
                record["contexts"] = sizes
        for reading in readings.values():
            if "error" in reading:
                self.warn(reading["error"])

    def _connect(self) -> Link:
        self._link = link = Link(self.by, self._root, self.warn)
        for outlet in self._outlets:
            self._introduce(outlet)
        link.wait_until_ready()
        self._restate = True
        return link

    def _replace(self, link: Link) -> Link:
        """Start another sampler in place of one that was killed, unless that keeps happening."""
        self.warn(link.failure or "")
        if self._restarts < 0:
            return link
        self._restarts -= 1
        link.close()
        self.write({"type": "gap", "by": self.by, "t": None, "reason": link.failure})
        return self._connect() if self._restarts >= 0 else link

    def _introduce(self, outlet: Outlet) -> None:
        if self._link and outlet.samples:
            self._configure()
            self._link.send("open", id(outlet), descriptor=outlet.sink.file.fileno())

    def _configure(self) -> None:
        if self._link:
            interval = min((outlet.interval for outlet in self._outlets), default=INTERVAL)
            self._link.send("configure", interval, [pid for outlet in self._outlets for pid in outlet.peers])

    def write(self, record: Record) -> None:
        if self._outlets:
            line = encode(record)
            for outlet in self._outlets:
                outlet.sink.write(line)
                if outlet.sink.error:
                    self.warn(f"the recording stops here: {outlet.sink.error}")

    def open(self, outlet: Outlet, span: Span) -> None:
        """Begin `span`, and from its first edge on write to `outlet`."""
        with self._lock:
            self._outlets.append(outlet)
            self._introduce(outlet)
            self._restate = True
            self.edge([span], always_write=True)

    def shut(self, outlet: Outlet, spans: Sequence[Span]) -> None:
        with self._lock:
            if outlet not in self._outlets:
                return
            self.edge(end=spans, always_write=True)
            self._outlets.remove(outlet)
            outlet.sink.write(encode({"type": "end", "by": self.by, "t": self._tally.time}))
            if self._link:
                self._link.send("close", id(outlet))
            self._configure()

    def so_far(self, span: Span) -> Usage:
        with self._lock:
            self.edge()
            if span.number not in self._tally.spans:
                return Usage(0.0, reason="the span is not running")
            return self._tally.so_far(span.number).usage()

    def close(self) -> None:
        """End the recordings that are still open, and the sampler."""
        atexit.unregister(self.close)
        if self._lock.acquire(timeout=2):  # a daemon thread may have been stopped inside an edge
            try:
                for outlet in list(self._outlets):
                    self.shut(outlet, ())
            finally:
                self._lock.release()
        self._closed = True
        if self._link:
            self._link.close()

    def abandon(self) -> None:
        """In a forked child: close what was inherited, and leave it to the parent."""
        atexit.unregister(self.close)
        self._closed, self._lock, self._waiting = True, threading.RLock(), []
        outlets, self._outlets = self._outlets, []
        for outlet in outlets:
            outlet.sink.close()
        if self._link:
            self._link.close(inherited=True)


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
            POOLS.on_release = inner_edge
        return _current


def edge(
    *,
    begin: Sequence[Span] = (),
    end: Sequence[Span] = (),
    pause: Sequence[Span] = (),
    resume: Sequence[Span] = (),
    quick: bool = False,
) -> None:
    """Begin, end, pause and resume spans, all on one reading. The first call starts the sampler.

    A `quick` edge is for hot loops. It waits for a fresh reading only if something was seen to change, or
    while such waits stay under 1% of the time.
    """
    running = end or pause or resume
    meter = running[0]._meter if running else process_meter()
    if meter:
        meter.edge(begin, end, pause, resume, quick=quick)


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

    inner_edge()
    try:
        yield changed
    finally:
        _held[uuid] = _held.get(uuid, 0) + change
        if _current:
            _current.edge(holding=True)


def _after_fork() -> None:
    global _current, _choosing
    meter, _current, _choosing = _current, None, threading.RLock()
    _held.clear()
    if meter:
        meter.abandon()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
