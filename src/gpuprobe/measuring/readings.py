"""Takes an edge's readings from the pools and the sampler, and keeps a sampler alive."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from gpuprobe import driver
from gpuprobe.allocators import ALLOCATORS, Allocator, AllocatorReading
from gpuprobe.recording.format import Record, Sink, now
from gpuprobe.sampler.client import INTERVAL, NO_ANSWER, Link

_WAIT_SHARE = 0.01
"""Quick edges spend at most this share of the time on readings that are unlikely to say anything new."""
_WAIT_BURST = 0.02
_MAX_DEATHS, _DEATHS_WITHIN = 3, 60.0
_EMPTY_POOL = AllocatorReading()

HELD: dict[str, int] = {}
"""The bytes of this process's holds, by UUID."""


@dataclass(eq=False)
class Outlet:
    """An open recording, and what it asks of the sampler."""

    sink: Sink
    interval: float = INTERVAL
    peers: Collection[int] = ()


class Gauge:
    def __init__(
        self, by: str, root: int | None, emit: Callable[[Record], None], warn: Callable[[str, str], None]
    ) -> None:
        """`emit` takes the records that come before an edge's own, and `warn` a topic and a problem."""
        self._by, self._root, self._emit, self._warn = by, root, emit, warn
        self.outlets: list[Outlet] = []
        self.link: Link | None = None
        self.restate = True
        """Whether the next reading must give the whole state, and not only what changed."""
        self._deaths: list[float] = []
        self._pools: dict[str, AllocatorReading] = {}
        self._held: dict[str, int] = {}
        self._bare_contexts: dict[str, int] = {}
        self._resized = False
        """Whether a pool's reserved memory has changed since the driver last answered."""
        self._credit, self._credited = _WAIT_BURST, now()

    def add(self, outlet: Outlet) -> None:
        self.outlets.append(outlet)
        self._introduce(outlet)
        self.restate = True

    def remove(self, outlet: Outlet) -> None:
        self.outlets.remove(outlet)
        if self.link:
            self.link.send("close", id(outlet))
            self._configure(self.link)

    def _introduce(self, outlet: Outlet) -> None:
        if self.link:
            self._configure(self.link)
            self.link.send("open", id(outlet), descriptor=outlet.sink.file.fileno())

    def _configure(self, link: Link) -> None:
        interval = min((outlet.interval for outlet in self.outlets), default=INTERVAL)
        link.send("configure", interval, [pid for outlet in self.outlets for pid in outlet.peers])

    def _connect(self) -> Link:
        self.link = link = Link(self._by, self._root, lambda cause: self._warn("file", cause))
        self.restate = True
        for outlet in self.outlets:
            self._introduce(outlet)
        link.wait_until_ready()
        return link

    def _replace(self, link: Link) -> Link:
        """Start another sampler in place of one that was killed, unless that keeps happening."""
        self._warn("driver", link.failure or "")
        self._emit({"type": "gap", "by": self._by, "t": None, "reason": link.failure})
        link.close()
        self._deaths = [*(time for time in self._deaths if now() - time < _DEATHS_WITHIN), now()]
        return self._connect() if len(self._deaths) <= _MAX_DEATHS else link

    def read(self, record: Record, quick: bool, last: bool) -> None:
        """Put into `record` the time, and whatever has changed since the previous edge."""
        first = self.link is None
        link = self.link or self._connect()
        trouble = link.catch_up()
        if link.died:
            record["lost"] = trouble
            link = self._replace(link)
            trouble = link.catch_up()
        record["t"] = time = round(now(), 6)
        if link.late:
            late, link.late = link.late, None
            self._emit({**record, "cards": late, "error": "the answer came late"})
        active = [] if self._root else ALLOCATORS.active()
        if active is None:
            record["capturing"] = True
            return
        self._read_pools(record, active)
        if self._root is None and (self._held != HELD or (self.restate and HELD)):
            record["held"] = self._held = dict(HELD)

        self._credit = min(_WAIT_BURST, self._credit + (time - self._credited) * _WAIT_SHARE)
        self._credited = time
        if not trouble and (not quick or link.news or self._resized or self.restate or self._credit > 0):
            readings = link.read(time, self.restate, not last)
            if quick:
                self._credit = max(-_WAIT_BURST, self._credit - (now() - time))
            if readings is None:
                trouble = link.catch_up() or NO_ANSWER
            else:
                if link.bare_contexts and (self.restate or link.bare_contexts != self._bare_contexts):
                    record["bare_contexts"] = self._bare_contexts = dict(link.bare_contexts)
                self.restate = self._resized = False
                if readings:
                    self._note(record, readings, active)
        if trouble and not (first and link.nothing_of_ours_yet()):
            record["error"] = trouble
            self._warn("driver", trouble)

    def _note(self, record: Record, readings: Mapping[str, Record], active: list[Allocator]) -> None:
        record["cards"] = readings
        # Another thread may have resized a pool as we waited, and its blocks would then count twice.
        self._read_pools(record, active)
        if self._resized:
            record["racing"] = True
        for reading in readings.values():
            if "error" in reading:
                self._warn("driver", reading["error"])

    def _read_pools(self, record: Record, active: list[Allocator]) -> None:
        if not (active or self._pools):
            return
        readings = ALLOCATORS.read(active, driver.cuda().contexts()) if active else {}
        for uuid in {**readings, **self._pools}:
            reading, before = readings.get(uuid, _EMPTY_POOL), self._pools.get(uuid, _EMPTY_POOL)
            if reading != before or (self.restate and reading != _EMPTY_POOL):
                pools = record.setdefault("pools", {})
                pools[uuid] = pools[uuid].then(reading) if uuid in pools else reading
                self._pools[uuid] = reading.at_rest()
                self._resized |= not reading.reserved == reading.reserved_peak == before.reserved
                self._resized |= reading.caveats != before.caveats
