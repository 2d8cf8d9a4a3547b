"""What each card did over time, from all the sources that watched it. Pure, and read as it is needed.

Workers and ranks sample the same cards and take each other for neighbours. Here each process appears once,
and is ours if it is any source's. A card is unknown only while no source has a reading of it.
"""

import heapq
import math
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Literal, NamedTuple

from gpuprobe.recording import Event, Gap, Held, Sample, Source, Tick
from gpuprobe.reports.recording import Recording
from gpuprobe.reports.report import Report

NOT_RECORDING = "nothing was recording"
_NO_SIZES = "the driver gives neither the card's memory nor ours"
_HOLD_LAG = 1.0
"""A hold is announced after the samples that show it: up to this many seconds, and `_HELD_BACK` samples."""
_HELD_BACK = 4

Kind = Literal["ours", "hold", "neighbour", "unattributed"]
Loads = tuple[str, float | None, float | None, float | None]
"""UUID, the card's load, our load, and watts."""


class Owner(NamedTuple):
    kind: Kind
    name: str
    pid: int | None = None


HOLDS = Owner("hold", "holds")
UNLISTED = Owner("neighbour", "unlisted neighbours")
UNATTRIBUTED = Owner("unattributed", "whole card, owner unknown")


class Memory(NamedTuple):
    """Whose a card's memory is from `time` on. In a gap there is only a `reason`."""

    time: float
    uuid: str
    parts: Mapping[Owner, int]
    used: int | None = None
    """All the parts."""
    ours: int | None = None
    """Our footprint, holds included."""
    reason: str | None = None

    @property
    def others(self) -> int | None:
        return None if self.used is None or self.ours is None else self.used - self.ours


class Activity(NamedTuple):
    """Load and power from `time` on, for the cards where they changed."""

    time: float
    cards: Sequence[Loads]


@dataclass
class _Card:
    watchers: dict[Source, float | None] = field(default_factory=dict)
    """The sources that have a reading, with the load that each calls its own."""
    held: dict[Owner, int] = field(default_factory=dict)
    recent: deque[tuple[Memory, Mapping[Owner, int]]] = field(default_factory=deque)
    """Readings not yet given out, with the holds that are part of them."""
    time: float = 0.0


def _without_holds(memory: Memory, held: Mapping[Owner, int]) -> Memory:
    if not held:
        return memory
    parts = dict(memory.parts)
    for owner, size in held.items():
        home = owner if owner in parts else UNATTRIBUTED
        if size := min(size, parts.get(home, 0)):
            parts[home] -= size
            parts[HOLDS] = parts.get(HOLDS, 0) + size
    return memory._replace(parts=parts)


class _Merger:
    def __init__(self, report: Report) -> None:
        self._sources, self._ticked = report.sources, 0.0
        self._owners: dict[tuple[Source, int, bool], Owner] = {}
        self.cards = {uuid: _Card() for uuid in report.cards}
        runs = {row.name: row.usage.devices for row in report.table.of_kind("run")}
        self._unplaced = {
            (source, uuid)
            for source, label in report.labels.items()
            for uuid, figures in runs.get(label, {}).items()
            if not source.job_pids and figures.attribution in ("device", "allocator")
        }
        """Where a source was on a card under a PID that it never learnt, so that any row may be ours."""

    def _owner(self, seer: Source, pid: int, ours: bool) -> Owner:
        """The same whichever source saw it: a process that records itself goes by its own label."""
        families = [
            source
            for source in self._sources
            if (ours if source is seer else source.host == seer.host and pid in source.job_pids)
        ]
        family = max(families, key=lambda source: pid == (source.matched or source.pid), default=None)
        root = family is not None and pid == (family.matched or family.pid)
        name = (family or seer).names.get(pid)
        if family and root and family.label:
            name = family.label
        elif family and root and not name:
            name = "this job"
        text = f"{name} (pid {pid})" if name else f"pid {pid}"
        self._owners[seer, pid, ours] = owner = Owner("ours" if family else "neighbour", text, pid)
        return owner

    def _push(self, card: _Card, memory: Memory) -> Iterator[Memory]:
        if card.recent and card.recent[-1][0][2:] == memory[2:] and card.recent[-1][1] == card.held:
            return
        card.time = memory.time
        card.recent.append((memory, card.held))
        if len(card.recent) > _HELD_BACK:
            yield _without_holds(*card.recent.popleft())

    def sample(self, time: float, sample: Sample) -> Iterator[Memory]:
        card, source = self.cards[sample.uuid], sample.source
        card.watchers.setdefault(source, None)
        parts: dict[Owner, int] = {}
        used = ours = 0
        rows = None if (source, sample.uuid) in self._unplaced else sample.processes
        sized = rows is not None
        for pid, size in (rows or {}).items():
            if size is None:
                sized = False
                continue
            key = source, pid, sample.is_the_jobs(pid)
            owner = self._owners.get(key) or self._owner(*key)
            parts[owner] = size
            used += size
            ours += size if owner.kind == "ours" else 0
        rest = sample.hidden if sized else max(0, (sample.used or 0) - used)
        if rest:
            parts[UNLISTED if sized else UNATTRIBUTED] = rest
        memory = Memory(max(time, card.time), sample.uuid, parts, used + rest, ours if sized else None)
        if not sized and sample.used is None:
            memory = Memory(memory.time, sample.uuid, {}, reason=_NO_SIZES)
        return self._push(card, memory)

    def hold(self, time: float, held: Held) -> Iterator[Memory]:
        """The latest readings may already show the change, which must not pass for the job's own use."""
        card, source = self.cards[held.uuid], held.source
        owner = self._owner(source, source.matched or source.pid, True)
        before = card.held.get(owner, 0)
        card.held = {**card.held, owner: held.size}
        if not card.recent or held.size == before:
            return
        latest = card.recent[-1][0]
        home = owner if latest.ours is not None else UNATTRIBUTED
        base = latest.parts.get(home, 0) - (held.size - before)
        showing = {}
        for index in reversed(range(len(card.recent))):
            memory, holds = card.recent[index]
            moved = memory.parts.get(home, 0) - base
            if not 0 < moved / (held.size - before) <= 1:
                break
            if time - memory.time > _HOLD_LAG:  # memory has not moved, so the sample is yet to come
                return
            showing[index] = memory, {**holds, owner: before + moved}
        for index, reading in showing.items():
            card.recent[index] = reading
        yield from self._push(card, latest._replace(time=max(time, card.time)))

    def tick(self, time: float, tick: Tick) -> Activity:
        changed: list[Loads] = []
        for loads in tick.gpus:
            uuid, load, ours, power = loads
            if uuid not in self.cards:
                continue
            watchers = self.cards[uuid].watchers
            watchers[tick.source] = ours
            if len(watchers) == 1 or load is None:
                changed.append(loads)
            else:
                known = min(load, sum(filter(None, watchers.values())))
                changed.append((uuid, load, known if known or None not in watchers.values() else None, power))
        self._ticked = max(self._ticked, time)
        return Activity(self._ticked, changed)

    def gap(self, time: float, gap: Gap) -> Iterator[Memory | Activity]:
        """A stall is noticed, and written, a while after its `time`."""
        for uuid, card in self.cards.items():
            if gap.uuid not in (None, uuid):
                continue
            watched = gap.source in card.watchers or (not card.recent and gap.uuid == uuid)
            card.watchers.pop(gap.source, None)
            if watched and not card.watchers:
                while len(card.recent) > 1 and card.recent[-1][0].time > time:
                    card.recent.pop()
                    card.time = card.recent[-1][0].time
                self._ticked = max(self._ticked, time)
                yield from self._push(card, Memory(max(time, card.time), uuid, {}, reason=gap.reason))
                yield Activity(self._ticked, [(uuid, None, None, None)])


def _events(report: Report, recording: Recording) -> Iterator[tuple[float, Event]]:
    """A recording's events at the report's times, with a gap where each source stops."""
    offset, sources = report.offset(recording), set(recording.sources)
    stops = [
        (windows[-1][1], source)
        for (key, source), windows in report.table.windows.items()
        if key.kind == "run" and source in sources
    ]
    stops.sort(key=itemgetter(0), reverse=True)
    stopped = set()
    next_stop = stops[-1][0] if stops else math.inf
    for event in recording.events():
        time = event.time + offset
        while time > next_stop + 1e-6:
            end, source = stops.pop()
            stopped.add(source)
            next_stop = stops[-1][0] if stops else math.inf
            yield end, Gap(end, source, None, NOT_RECORDING)
        if event.source not in stopped:
            yield time, event
    for end, source in reversed(stops):
        yield end, Gap(end, source, None, NOT_RECORDING)


def readings(report: Report) -> Iterator[Memory | Activity]:
    """Each card's memory is in order of time, and ends with a gap. So does its activity."""
    merger = _Merger(report)
    streams = [_events(report, recording) for recording in report.recordings]
    for time, event in heapq.merge(*streams, key=itemgetter(0)):
        if isinstance(event, Tick):
            if event.gpus:
                yield merger.tick(time, event)
        elif isinstance(event, Gap):
            yield from merger.gap(time, event)
        elif event.uuid in merger.cards:
            yield from merger.sample(time, event) if isinstance(event, Sample) else merger.hold(time, event)
    for card in merger.cards.values():
        yield from (_without_holds(*reading) for reading in card.recent)
