"""Every run of one stage, as one usage. A stage can run millions of times, so its runs are not kept."""

from collections import defaultdict
from collections.abc import Sequence

from gpuprobe.accounting.combining import combine, repeated, usage_of
from gpuprobe.accounting.context import Context
from gpuprobe.accounting.figures import Figures, Usage
from gpuprobe.accounting.levels import Level
from gpuprobe.accounting.spans import TrackedSpan
from gpuprobe.accounting.window_figures import steady_figures
from gpuprobe.accounting.windows import Window

_BATCH = 500


class _GPURuns:
    """One GPU's figures in many windows. Those that follow each other at one level count as one."""

    def __init__(self) -> None:
        self._figures: list[Figures] = []
        self._level: Level | None = None
        self._seconds = 0.0

    def add(self, window: Window, uuid: str) -> None:
        if not window.is_steady(uuid):
            self._end_steady_time()
            self._figures.append(window.figures(uuid))
            return
        if window.end[uuid] is not self._level:
            self._end_steady_time()
            self._level = window.end[uuid]
        self._seconds += window.finish - window.begin

    def _end_steady_time(self) -> None:
        if self._level:
            self._figures.append(steady_figures(self._level, self._seconds))
            self._level, self._seconds = None, 0.0

    def figures(self) -> Figures:
        self._end_steady_time()
        return repeated(self._figures)


def _usage_of_runs(spans: Sequence[TrackedSpan]) -> Usage:
    """The same as combining each one's usage, in a fraction of the time."""
    if len(spans) == 1:
        return spans[0].usage()
    if not all(len(span.windows) == 1 and span.windows[0].end for span in spans):
        return combine(span.usage() for span in spans)
    runs: defaultdict[str, _GPURuns] = defaultdict(_GPURuns)
    duration = 0.0
    for span in spans:
        (window,) = span.windows
        duration += window.finish - window.begin
        for uuid in window.end:
            runs[uuid].add(window, uuid)
    gpus = {uuid: each.figures() for uuid, each in runs.items()}
    return usage_of(gpus, duration, None, spans[0].simulated)


class Repeats:
    """Takes the runs of a stage as they end, and merges them in batches."""

    def __init__(self) -> None:
        self._merged: Usage | None = None
        self._waiting: list[TrackedSpan] = []
        self._sizes_used: dict[Context, int] = {}

    def add(self, span: TrackedSpan) -> None:
        """Take one more run."""
        self._waiting.append(span)
        if len(self._waiting) >= _BATCH:
            self._note_context_sizes()
            self._merged = self.usage()
            self._waiting = []

    def _note_context_sizes(self) -> None:
        for span in (self._waiting[0], self._waiting[-1]):
            for level in span.windows[-1].end.values():
                if level.context:
                    self._sizes_used.setdefault(level.context, level.context.size)

    @property
    def outdated(self) -> bool:
        """Whether a context has proved smaller since runs were merged, so that they must be read again."""
        return any(context.size != size for context, size in self._sizes_used.items())

    def usage(self) -> Usage:
        """The largest memory, the time-weighted load and the summed time. It needs at least one run."""
        parts = [self._merged] if self._merged else []
        if self._waiting:
            parts.append(_usage_of_runs(self._waiting))
        return parts[0] if len(parts) == 1 else combine(parts)
