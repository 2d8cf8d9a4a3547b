"""Turns one process's edges into spans with figures."""

from collections.abc import Mapping, Sequence

from msgspec import Struct, field, structs

from gpuprobe.accounting import rules
from gpuprobe.accounting.combining import combine
from gpuprobe.accounting.context import Context
from gpuprobe.accounting.edges import Edge, Tags
from gpuprobe.accounting.figures import Usage
from gpuprobe.accounting.levels import Level
from gpuprobe.accounting.samples import LOAD_LAG
from gpuprobe.accounting.windows import Window

_PAUSE_SHARE = 0.1
"""A stage that keeps starting again has not stopped, while its pauses stay within this share of its time."""
_FIRST_PAUSE = 0.002
_LONGEST_PAUSE = 0.02
_MAX_REMEMBERED = 256


class TrackedSpan(Struct, eq=False, gc=False):
    """A span and its windows: one, or several if it was paused."""

    number: int
    kind: str
    name: str
    tags: Tags
    simulated: bool
    windows: list[Window] = field(default_factory=list)

    @property
    def eventful(self) -> bool:
        """False if nothing at all was seen to change, which is quicker to learn than `usage`."""
        return any(window.eventful for window in self.windows)

    def may_have_kept(self) -> bool:
        """False if it surely left no memory on any GPU, which is quicker to learn than `usage`."""
        kept: dict[str, int] = {}
        for window in self.windows:
            if window.error or window.capturing:
                return True
            for uuid, highs in window.highs.items():
                if highs.new_context or highs.error or highs.attribution == "device":
                    return True
                kept[uuid] = kept.get(uuid, 0) + window.kept(uuid)
        return max(kept.values(), default=0) > 0

    def usage(self) -> Usage:
        """Worked out on request, with the best estimate of the context's size by then."""
        if len(self.windows) == 1:
            # A moment's failure should not cost a whole run the highs that were seen.
            return self.windows[0].usage(self.simulated, despite_failure=self.kind == "run")
        return combine((window.usage(self.simulated) for window in self.windows), "then")


def carried_load(earlier: Window, time: float) -> tuple[float, float] | None:
    """If a stage starts again soon enough after `earlier`, its new `loads_from` and `pause_allowed`."""
    earned = _PAUSE_SHARE * (earlier.finish - earlier.begin)
    left = earlier.pause_allowed + earned - (time - earlier.finish)
    return (earlier.loads_from, min(left, _LONGEST_PAUSE)) if left >= 0 else None


class SpanTracker:
    """Follows one process's GPUs and open spans from edge to edge."""

    def __init__(self, simulated: bool, final_contexts: Sequence[Context] = ()) -> None:
        """`final_contexts` are the `contexts` of an earlier pass over the same edges."""
        self.levels: Mapping[str, Level] = {}
        self.spans: dict[int, TrackedSpan] = {}
        """Those that have begun and not ended, by number."""
        self.contexts: list[Context] = []
        """Every context that the process has had, in order."""
        self.last_edge = Edge("", 0.0)
        self._simulated = simulated
        self._final_sizes = [context.size for context in final_contexts]
        self._bare_contexts: dict[str, int] = {}
        self._open: dict[int, Window] = {}
        self._just_ended: dict[str, Window] = {}

    @property
    def running(self) -> bool:
        """Whether any span has begun and is not paused."""
        return bool(self._open)

    def feed(self, edge: Edge) -> list[TrackedSpan]:
        """Take the next edge, and return the spans that it ends."""
        self.take_readings(edge)
        return self.switch_spans(edge)

    def take_readings(self, edge: Edge) -> None:
        """The first half of `feed`."""
        self.last_edge = edge
        if edge.bare_contexts:
            self._bare_contexts |= edge.bare_contexts
        if edge.gpus or edge.allocators or edge.held:
            self._advance(edge)
        if edge.lost:
            for window in self._open.values():
                window.error = window.error or edge.lost

    def switch_spans(self, edge: Edge) -> list[TrackedSpan]:
        """The second half of `feed`."""
        ended = []
        for number in edge.pause:
            self._close_window(number)
        for number in edge.end:
            self._close_window(number)
            if number in self.spans:
                ended.append(self.spans.pop(number))
        for start in edge.begin:
            span = TrackedSpan(start.number, start.kind, start.name, start.tags, self._simulated)
            self.spans[start.number] = span
            self._open_window(span)
        for number in edge.resume:
            if number in self.spans and number not in self._open:
                self._open_window(self.spans[number])
        return ended

    def so_far(self, number: int) -> TrackedSpan:
        """A span that has not ended, as if it had ended at the last edge."""
        span, window = self.spans[number], self._open.get(number)
        if window is None:
            return span
        return structs.replace(span, windows=[*span.windows, self._finished(structs.replace(window))])

    def _advance(self, edge: Edge) -> None:
        levels = dict(self.levels)  # windows keep the old mapping as their start
        for uuid in {**edge.gpus, **edge.allocators, **edge.held}:
            before = levels.get(uuid) or Level(edge.t)
            level, interval = rules.advance(before, edge, uuid, self._bare_contexts.get(uuid))
            levels[uuid] = level
            if interval.context and interval.context is not before.context:
                self._adopt(interval.context, edge.contexts.get(uuid, 0))
            for window in self._open.values():
                window.add(uuid, interval, level.driver.ticks)
        self.levels = levels

    def _adopt(self, context: Context, earlier_size: int) -> None:
        """A new context gets what was learnt of it before the recording began, or in an earlier pass."""
        context.is_at_most(earlier_size)
        if len(self.contexts) < len(self._final_sizes):
            context.is_at_most(self._final_sizes[len(self.contexts)])
        self.contexts.append(context)

    def _open_window(self, span: TrackedSpan) -> None:
        edge = self.last_edge
        earlier = self._just_ended.pop(span.name, None) if span.kind == "stage" else None
        carried = carried_load(earlier, edge.t) if earlier else None
        loads_from, pause_allowed = carried or (edge.t + LOAD_LAG, _FIRST_PAUSE)
        self._open[span.number] = Window(
            edge.t, self.levels, edge.error, edge.error, edge.capturing, loads_from, pause_allowed
        )

    def _finished(self, window: Window) -> Window:
        edge = self.last_edge
        window.finish, window.end = edge.t, self.levels
        window.error = window.error or edge.error
        window.capturing = window.capturing or edge.capturing
        return window

    def _close_window(self, number: int) -> None:
        window = self._open.pop(number, None)
        if window is None:
            return
        span = self.spans[number]
        span.windows.append(self._finished(window))
        if span.kind == "stage":
            if len(self._just_ended) >= _MAX_REMEMBERED:
                self._just_ended.clear()
            self._just_ended[span.name] = window
