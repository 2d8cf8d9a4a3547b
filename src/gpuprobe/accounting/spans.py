"""Turns one process's edge records into spans with figures. Pure.

A running job and a reader of its recording feed the same records through the same code.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from gpuprobe.accounting.figures import Figures, Usage, combine, lasting, summarize
from gpuprobe.accounting.levels import Context, Level, Load, Piece, figures, lower_bounds, step
from gpuprobe.accounting.samples import LOAD_LAG, Reading
from gpuprobe.allocators import AllocatorReading

Record = dict[str, Any]
_NO_CARD = "no GPU was seen"
_CAPTURING = "the span began or ended while a CUDA graph was being captured"
_PAUSE_SHARE, _FIRST_PAUSE, _SAVED_PAUSE = 0.1, 0.002, 0.02
"""A stage that keeps starting again has not stopped, while its pauses stay within this share of its time."""
_MAX_REMEMBERED = 256
_NOTHING, _NO_PIECE, _NO_LOAD = Level(), Piece(), Load()
_NONE: Mapping[str, Any] = {}


class _Levels(dict[str, Level]):
    """The cards at an edge. It is replaced whenever one of them changes."""

    quiet: tuple[list[int], Usage] | None = None
    """The contexts' sizes, and with those the usage of a second in which nothing changes."""


@dataclass(slots=True)
class _Window:
    begin: float
    start: _Levels
    start_error: str | None
    capturing: bool
    loaded_from: float
    """Load readings from this time on lie wholly inside the window, or those just before it."""
    pause_allowed: float
    error: str | None
    finish: float = 0.0
    end: Mapping[str, Level] = field(default_factory=dict)
    pieces: dict[str, Piece] = field(default_factory=dict)
    loads: dict[str, Load] = field(default_factory=dict)

    @property
    def eventful(self) -> bool:
        return bool(self.pieces or self.error or self.capturing)

    def add(self, uuid: str, piece: Piece, ticks: Sequence[Sequence[float]]) -> None:
        self.pieces[uuid] = self.pieces[uuid].then(piece) if uuid in self.pieces else piece
        for time, count, total, unseen in ticks:
            if time >= self.loaded_from:
                load = self.loads.get(uuid, _NO_LOAD)
                self.loads[uuid] = Load(load.ticks + count, load.total + total, load.unseen + unseen)

    def _card(self, uuid: str, end: Level, whole_run: bool) -> Figures:
        start, piece = self.start.get(uuid, _NOTHING), self.pieces.get(uuid, _NO_PIECE)
        times, load = (self.begin, self.finish), self.loads.get(uuid, _NO_LOAD)
        if self.capturing:
            return Figures(
                times[1] - times[0], total=end.driver.total, reason=_CAPTURING, load_reason=_CAPTURING
            )
        if whole_run and piece.footprint and (error := self.error or start.driver.error or piece.error):
            # A moment's failure should not cost a long run the highs that were seen.
            clean = start._replace(driver=start.driver._replace(error=None))
            seen = figures(times, clean, end, piece._replace(error=None), load, None)
            return lower_bounds(seen, error, not (self.start_error or start.driver.error))
        return figures(times, start, end, piece, load, self.error)

    def usage(self, simulated: bool, whole_run: bool = False) -> Usage:
        levels = self.start
        if self.end is not levels or self.error or self.capturing:
            return self._work_out(simulated, whole_run)
        sizes = [level.context.size for level in levels.values() if level.context]
        if levels.quiet is None or levels.quiet[0] != sizes:
            begin = max((level.time for level in levels.values()), default=0.0)
            levels.quiet = sizes, replace(self, begin=begin, finish=begin + 1)._work_out(simulated, False)
        return lasting(levels.quiet[1], self.finish - self.begin)

    def _work_out(self, simulated: bool, whole_run: bool) -> Usage:
        devices = {uuid: self._card(uuid, level, whole_run) for uuid, level in self.end.items()}
        reason = self.error or _NO_CARD
        return summarize(
            devices, Figures(self.finish - self.begin, reason=reason, load_reason=reason), simulated
        )


@dataclass(eq=False, slots=True)
class Timed:
    """A span as the tally knows it: one window, or several if it was paused."""

    kind: str
    name: str
    tags: Mapping[str, Any]
    simulated: bool
    closed: list[_Window] = field(default_factory=list)

    @property
    def windows(self) -> list[tuple[float, float]]:
        return [(window.begin, window.finish) for window in self.closed]

    @property
    def eventful(self) -> bool:
        """False if nothing at all was seen to change, which is quicker to learn than `usage`."""
        return any(window.eventful for window in self.closed)

    def usage(self) -> Usage:
        """Worked out on request, with the best estimate of the context's size by then."""
        if len(self.closed) == 1:
            return self.closed[0].usage(self.simulated, self.kind == "run")
        return combine((window.usage(self.simulated) for window in self.closed), "then")


class Tally:
    def __init__(self, simulated: bool, contexts: Sequence[Context] = ()) -> None:
        """`contexts` are those of an earlier pass over the same records, with their final sizes."""
        self.levels = _Levels()
        self.spans: dict[int, Timed] = {}
        self.contexts: list[Context] = []
        self.time = 0.0
        self._error: str | None = None
        self._capturing = False
        self._simulated, self._known_contexts = simulated, contexts
        self._open: dict[int, _Window] = {}
        self._just_ended: dict[str, _Window] = {}
        self._bare_contexts: dict[str, int] = {}

    @property
    def running(self) -> bool:
        return bool(self._open)

    def feed(self, edge: Record) -> dict[int, Timed]:
        """Take the next edge, and return the spans that it ends."""
        self.time, self._error, self._capturing = edge["t"], edge.get("error"), "capturing" in edge
        self._bare_contexts.update(edge.get("bare_contexts", _NONE))
        if "cards" in edge or "pools" in edge or "held" in edge:
            self._step(edge)
        if "lost" in edge:
            for window in self._open.values():
                window.error = window.error or edge["lost"]
        ended = {}
        for number in edge.get("pause", ()):
            self._close(number)
        for number in edge.get("end", ()):
            self._close(number)
            if number in self.spans:
                ended[number] = self.spans.pop(number)
        for number, kind, name, *tags in edge.get("begin", ()):
            self.spans[number] = Timed(kind, name, tags[0] if tags else _NONE, self._simulated)
            self._start(number)
        for number in edge.get("resume", ()):
            if number in self.spans and number not in self._open:
                self._start(number)
        return ended

    def _step(self, edge: Record) -> None:
        cards, pools, held = edge.get("cards", _NONE), edge.get("pools", _NONE), edge.get("held", _NONE)
        levels = _Levels(self.levels)  # windows keep the old mapping as their start
        for uuid in {**cards, **pools, **held}:
            driver = Reading(**cards[uuid]) if uuid in cards else None
            before = levels.get(uuid) or Level(self.time)
            levels[uuid], piece = step(
                before,
                self.time,
                driver,
                AllocatorReading(*pools[uuid]) if uuid in pools else None,
                held.get(uuid),
                fresh=not (self._error or "racing" in edge or ("rebuilt" in edge and before.pool.reserved)),
                holding="holding" in edge,
                bare=self._bare_contexts.get(uuid),
            )
            if "rebuilt" in edge:
                piece = piece._replace(exact=False)
            if piece.context and piece.context is not before.context:
                self._adopt(piece.context, edge.get("contexts", _NONE).get(uuid))
            for window in self._open.values():
                window.add(uuid, piece, driver.ticks if driver else ())
        self.levels = levels

    def _adopt(self, context: Context, size: int | None) -> None:
        """`size` is what the process had learnt before the recording began."""
        known = [earlier.size for earlier in self._known_contexts[len(self.contexts) :][:1]]
        context.size = min(context.size, size or context.size, *known)
        self.contexts.append(context)

    def _start(self, number: int) -> None:
        span, loaded_from, allowed = self.spans[number], self.time + LOAD_LAG, _FIRST_PAUSE
        if span.kind == "stage" and (last := self._just_ended.pop(span.name, None)):
            left = last.pause_allowed + _PAUSE_SHARE * (last.finish - last.begin) - (self.time - last.finish)
            if left >= 0:
                loaded_from, allowed = last.loaded_from, min(left, _SAVED_PAUSE)
        self._open[number] = _Window(
            self.time, self.levels, self._error, self._capturing, loaded_from, allowed, self._error
        )

    def _finish(self, window: _Window) -> _Window:
        window.finish, window.end, window.error = self.time, self.levels, window.error or self._error
        window.capturing |= self._capturing
        return window

    def _close(self, number: int) -> None:
        if (window := self._open.pop(number, None)) is None:
            return
        span = self.spans[number]
        span.closed.append(self._finish(window))
        if span.kind == "stage":
            if len(self._just_ended) >= _MAX_REMEMBERED:
                self._just_ended.clear()
            self._just_ended[span.name] = window

    def eventful(self, number: int) -> bool:
        """`Timed.eventful`, for a span that has not ended."""
        window, span = self._open.get(number), self.spans.get(number)
        return span is None or span.eventful or bool(window and window.eventful) or bool(self._error)

    def so_far(self, number: int) -> Timed:
        """A span that has not ended, as if it had ended at the last edge."""
        span, window = self.spans[number], self._open.get(number)
        if window is None:
            return span
        return replace(span, closed=[*span.closed, self._finish(replace(window))])
