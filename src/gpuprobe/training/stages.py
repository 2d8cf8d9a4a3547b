"""One of a trainer's stages: its figures as a whole, and its points for each logging period.

A logging period is the time that one point covers: all that the stage did since its previous point.
"""

from time import perf_counter

from gpuprobe.accounting import Usage, combine
from gpuprobe.measuring import Span, edge
from gpuprobe.training import tags


def _add(usages: dict[str, Usage], name: str, span: Span) -> None:
    """Count an ended span in the figures for `name`."""
    earlier = usages.get(name)
    usages[name] = combine([earlier, span.usage]) if earlier else span.usage


class TrainerStage:
    """Measures a stage such as `train`, which pauses while another runs."""

    def __init__(self, name: str, totals: dict[str, Usage]) -> None:
        """Whenever the stage pauses or ends, `totals[name]` is brought up to date."""
        self.name = name
        self._totals = totals
        self._running: Span | None = None
        """From the latest `resume` on. These spans are recorded, and make up the total."""
        self._period: Span | None = None
        """The current logging period. It pauses with the stage, so it may have several windows."""

        # What else the current logging period's points will say:
        self._phases: dict[str, Usage] = {}
        self._user_stages: dict[str, Usage] = {}
        self._waited: float | None = None
        self._wait_began = 0.0

    def _new_period(self) -> Span:
        # Spans of one name that follow each other share the driver's load ticks, however short each is.
        self._period = Span(f"{self.name} logging period", recorded=False)
        return self._period

    def resume(self) -> None:
        """Begin the stage, or go on after a pause. Nothing happens if it is running."""
        if self._running:
            return
        self._running = Span(self.name)
        if self._period:
            edge(begin=(self._running,), resume=(self._period,))
        else:
            edge(begin=(self._running, self._new_period()))

    def pause(self) -> None:
        """Charge nothing more to the stage until it resumes."""
        running = self._running
        if running and self._period:
            self._running = None
            edge(end=(running,), pause=(self._period,))
            _add(self._totals, self.name, running)

    def add_phase(self, name: str, span: Span) -> None:
        """Count a phase that has ended in the next points."""
        _add(self._phases, name, span)

    def add_user_stage(self, name: str, span: Span) -> None:
        """Count a `gpuprobe.stage` that has ended in the next points."""
        _add(self._user_stages, name, span)

    def begin_wait(self) -> None:
        """The loop asks its data loader for a batch."""
        self._wait_began = perf_counter()

    def end_wait(self) -> None:
        """The loop has its batch."""
        self._waited = (self._waited or 0.0) + perf_counter() - self._wait_began

    def next_period(self) -> tags.Points:
        """End the logging period and give its points. The stage goes on."""
        period = self._period
        if period:
            edge(end=(period,), begin=(self._new_period(),), quick=True)
        return self._take_points(period)

    def end(self, *, log_period: bool = True) -> tags.Points:
        """End the stage and give its last points. The last period counts for the total, logged or not."""
        running, period = self._running, self._period
        self._running = self._period = None
        spans = [span for span in (running, period) if span]
        if spans:
            edge(end=spans)
        if running:
            _add(self._totals, self.name, running)
        return self._take_points(period if log_period else None)

    def _take_points(self, period: Span | None) -> tags.Points:
        phases, self._phases = self._phases, {}
        user_stages, self._user_stages = self._user_stages, {}
        waited, self._waited = self._waited, None

        points = self._period_points(period.usage, waited) if period else {}
        for name, usage in phases.items():
            points |= tags.phase_points(name, usage)
        for name, usage in list(user_stages.items()):  # another thread's stage may be ending
            points |= tags.stage_points(name, usage)
        return points

    def _period_points(self, usage: Usage, waited: float | None) -> tags.Points:
        points = tags.stage_points(self.name, usage)
        if points:  # with no GPU, nothing at all is logged
            points |= tags.data_wait_points(waited, usage.duration)
        return points
