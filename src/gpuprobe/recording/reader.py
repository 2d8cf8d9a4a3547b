"""`read`: a recording's figures and timelines. All of them are a pure function of the file."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from gpuprobe.accounting.figures import Usage, combine
from gpuprobe.accounting.levels import Context
from gpuprobe.accounting.spans import Tally, Timed
from gpuprobe.driver import GPU
from gpuprobe.recording.events import Event, Held, Source, events
from gpuprobe.recording.format import Lines, Record
from gpuprobe.recording.recovery import Tail
from gpuprobe.recording.timeline import Band, timeline

_WHOLE = 0
"""The number of the span that covers all of a source's time."""
_SAMPLER_RECORDS = ("sample", "tick", "gap")
_NOTHING_RECORDED = "the recording ended before its first reading"


@dataclass(frozen=True, eq=False)
class RecordedSpan:
    """One run of a stage, test, phase or fixture; or, of kind `run`, all of a source's time."""

    source: Source
    number: int
    """Unique within the source."""
    finished: bool
    """False if the recording ended first."""
    _timed: Timed
    _origin: float
    _lines: Lines

    @property
    def kind(self) -> str:
        return self._timed.kind

    @property
    def name(self) -> str:
        return self._timed.name

    @property
    def tags(self) -> Mapping[str, Any]:
        return self._timed.tags

    @property
    def windows(self) -> list[tuple[float, float]]:
        """Start and end, in seconds from the recording's start. A span that was paused has several."""
        return [(start - self._origin, end - self._origin) for start, end in self._timed.windows]

    @cached_property
    def usage(self) -> Usage:
        with self._lines.checked():
            return self._timed.usage()


class Recording:
    """A recording as it was when opened. Each part is worked out on first use."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._lines = Lines(path)
        self._sources: dict[str, Source] = {}
        self.notes: dict[tuple[str, str], dict[str, Any]] = {}
        """Facts about spans, by kind and name. A test's has `outcome` and `findings`."""
        with self._lines.checked():
            header = self._lines.header
            self.simulated = bool(header["simulated"])
            self.started = float(header["started"])
            """The wall-clock time of the start, in seconds since the epoch."""
            self._origin = float(header["t"])
            for record in self._lines.records(skip=(*_SAMPLER_RECORDS, "edge")):
                self._learn(record)

    def _learn(self, record: Record) -> None:
        kind = record["type"]
        if kind == "process" and record["role"] in ("own", "child", "guessed"):
            self._sources[record["by"]].ours.add(record["pid"])
        if kind == "source":
            source = Source(record["pid"], record["host"], record["label"], record["nested"])
            self._sources.setdefault(record["by"], source).ended = None
        elif kind == "note":
            self.notes.setdefault((record["kind"], record["name"]), {}).update(record["values"])
        elif kind == "cards":
            self._sources[record["by"]].cards = [GPU(**card) for card in record["cards"]]
            self._sources[record["by"]].bare_contexts = record.get("bare_contexts", {})
        elif kind == "end":
            self._sources[record["by"]].ended = record["t"] - self._origin
        elif kind == "process" and record.get("matched"):
            self._sources[record["by"]].matched = record["pid"]
        elif kind == "process" and record["name"]:
            self._sources[record["by"]].names[record["pid"]] = record["name"]

    @property
    def sources(self) -> list[Source]:
        return list(self._sources.values())

    @property
    def cards(self) -> dict[str, GPU]:
        """Every card of the machine, by UUID. `usage.devices` has those that were followed."""
        return {card.uuid: card for source in self.sources for card in source.cards}

    def events(self) -> Iterator[Event]:
        """Samples, ticks, holds and gaps, read as they are needed. Those of one card are in order of time."""
        # A nested source's samples repeat its parent's, and serve only to rebuild its spans if it is killed.
        return (event for event in self._events() if not event.source.nested or isinstance(event, Held))

    def _events(self) -> Iterator[Event]:
        with self._lines.checked():
            yield from events(self._lines.records(), self._sources, self._origin)

    def _replay(
        self, tallies: dict[str, Tally], contexts: Mapping[str, Sequence[Context]]
    ) -> Iterator[RecordedSpan]:
        def feed(by: str, edge: Record, finished: bool) -> Iterator[RecordedSpan]:
            for number, timed in tallies[by].feed(edge).items():
                source = self._sources[by]
                done = finished or (number == _WHOLE and source.ended is not None)
                yield RecordedSpan(source, number, done, timed, self._origin, self._lines)

        last_errors: dict[str, str | None] = {}
        with self._lines.checked():
            for record in self._lines.records(skip=(*_SAMPLER_RECORDS, "process", "note")):
                if record["type"] == "edge":
                    by = record["by"]
                    if by not in tallies:
                        tallies[by] = Tally(self.simulated, contexts.get(by, ()))
                        record["begin"] = [
                            [_WHOLE, "run", self._sources[by].label or ""],
                            *record.get("begin", ()),
                        ]
                    last_errors[by] = record.get("error")
                    yield from feed(by, record, True)
            tails = self._tails(tallies)
            for by, tally in tallies.items():
                edge = tails.get(by) or {"t": tally.time, "error": last_errors[by]}
                yield from feed(by, edge | {"end": list(reversed(tally.spans))}, False)

    def _tails(self, tallies: Mapping[str, Tally]) -> dict[str, Record | None]:
        cut_short = {
            source: (by, Tail(source, tallies[by].time, self._origin))
            for by, source in self._sources.items()
            if source.ended is None and by in tallies
        }
        for event in self._events() if cut_short else ():
            if event.source in cut_short:
                cut_short[event.source][1].feed(event)
        return {by: tail.edge() for by, tail in cut_short.values()}

    def iter_spans(self) -> Iterator[RecordedSpan]:
        """`spans`, read as they are needed. A span's `usage` is final once all have been read."""
        return self._replay({}, {})

    @cached_property
    def spans(self) -> list[RecordedSpan]:
        """Every span, in the order in which they ended."""
        return list(self._replay({}, {}))

    @cached_property
    def _summary(self) -> tuple[list[RecordedSpan], dict[str, Usage]]:
        """Stages are merged as they come, so memory does not grow with their number.

        The first pass only learns the contexts' sizes, which later edges can correct.
        """
        tallies: dict[str, Tally] = {}
        wholes, any_stage = [], False
        for span in self._replay(tallies, {}):
            any_stage |= span.kind == "stage"
            if span.number == _WHOLE:
                wholes.append(span)
        contexts = {by: tally.contexts for by, tally in tallies.items()}
        by_name: dict[str, dict[Source, Usage]] = {}
        begun: dict[str, float] = {}
        with self._lines.checked():
            for span in self._replay({}, contexts) if any_stage else ():
                if span.kind == "stage":
                    runs, usage = by_name.setdefault(span.name, {}), span.usage
                    runs[span.source] = combine([runs[span.source], usage]) if span.source in runs else usage
                    begun.setdefault(span.name, span.windows[0][0])
            names = sorted(begun, key=begun.__getitem__)
            return wholes, {name: combine(by_name[name].values(), "beside") for name in names}

    @cached_property
    def usage(self) -> Usage:
        """The whole recording's figures. With several workers, the largest one's."""
        wholes = [span.usage for span in self._summary[0] if not span.source.nested]
        if not wholes:
            return Usage(
                0.0, reason=_NOTHING_RECORDED, load_reason=_NOTHING_RECORDED, simulated=self.simulated
            )
        with self._lines.checked():
            return combine(wholes, "beside")

    @property
    def stages(self) -> dict[str, Usage]:
        """By name, in order of first use. Repeats merge: the largest memory, the time-weighted load."""
        return self._summary[1]

    @property
    def duration(self) -> float:
        """Seconds from the start to the last thing recorded."""
        return max((span.windows[-1][1] for span in self._summary[0]), default=0.0)

    def timeline(self) -> list[dict[str, Any]]:
        """A row for each process on a card, whenever the card's memory or load changed.

        A process that leaves gets a last row of 0 bytes. Memory that no listed process has, and a gap, have
        the `pid` None. `load_percent` is ours as a whole on our rows, and unknown on the others.
        """
        named = [span for span in self.spans if span.kind in ("stage", "test", "fixture")]
        with self._lines.checked():
            bands = [Band(*window, span.name, span.source) for span in named for window in span.windows]
            return timeline(self.events(), bands)

    def _repr_html_(self) -> str:
        from gpuprobe.reports import notebook_html

        return notebook_html(self)

    def __repr__(self) -> str:
        return f"<gpuprobe recording {self.path!r}{' (simulated)' if self.simulated else ''}>"


def read(path: str | os.PathLike[str]) -> Recording:
    """Open a recording. Raises RecordingError if the file is none, or is of a newer format."""
    return Recording(os.path.expanduser(path))
