"""One of Lightning's stages: its figures as a whole, and the points for the time since the last ones."""

from functools import partial
from time import perf_counter

from gpuprobe import Usage
from gpuprobe.accounting import combine
from gpuprobe.measuring import Span, edge
from gpuprobe.training import tags


def _merge(usages: dict[str, Usage], name: str, span: Span) -> None:
    earlier = usages.get(name)
    usages[name] = combine([earlier, span.usage]) if earlier else span.usage


class Stage:
    """It runs in stretches, as training does between validations. `totals` gets each one as it ends."""

    def __init__(self, name: str, totals: dict[str, Usage]) -> None:
        self.name = name
        self._add_to_total = partial(_merge, totals, name)
        self._stretch: Span | None = None
        self._window: Span | None = None
        self._phases: dict[str, Usage] = {}
        self._user_stages: dict[str, Usage] = {}
        self._waited: float | None = None
        self._wait_began = 0.0

    def _new_window(self) -> Span:
        # Windows of one name that follow each other share the driver's load ticks, however short each is.
        self._window = Span(f"{self.name} window", recorded=False)
        return self._window

    def resume(self) -> None:
        if not self._stretch:
            self._stretch = Span(self.name)
            if self._window:
                edge(begin=(self._stretch,), resume=(self._window,))
            else:
                edge(begin=(self._stretch, self._new_window()))

    def pause(self) -> None:
        if self._stretch and self._window:
            stretch, self._stretch = self._stretch, None
            edge(end=(stretch,), pause=(self._window,))
            self._add_to_total(stretch)

    def add_phase(self, name: str, span: Span) -> None:
        _merge(self._phases, name, span)

    def add_user_stage(self, name: str, span: Span) -> None:
        _merge(self._user_stages, name, span)

    def begin_wait(self) -> None:
        self._wait_began = perf_counter()

    def end_wait(self) -> None:
        self._waited = (self._waited or 0.0) + perf_counter() - self._wait_began

    def cut(self) -> tags.Points:
        """The points since the last cut. The stage goes on."""
        window = self._window
        if window:
            edge(end=(window,), begin=(self._new_window(),), quick=True)
        return self._points(window)

    def end(self, *, with_window: bool = True) -> tags.Points:
        """The last points. The time since the last cut always counts for the total."""
        stretch, window, self._stretch, self._window = self._stretch, self._window, None, None
        if spans := [span for span in (stretch, window) if span]:
            edge(end=spans)
        if stretch:
            self._add_to_total(stretch)
        return self._points(window if with_window else None)

    def _points(self, window: Span | None) -> tags.Points:
        phases, user_stages, waited = self._phases, self._user_stages, self._waited
        self._phases, self._user_stages, self._waited = {}, {}, None
        points: tags.Points = {}
        if window:
            points = tags.stage_points(self.name, window.usage)
            if points and waited is not None and window.usage.duration:
                points[tags.DATA_WAIT] = min(100.0, 100 * waited / window.usage.duration)
        for name, usage in phases.items():
            points |= tags.phase_points(name, usage)
        for name, usage in list(user_stages.items()):  # another thread's stage may be ending
            points |= tags.stage_points(name, usage)
        return points
