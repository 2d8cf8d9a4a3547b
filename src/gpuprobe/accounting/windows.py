"""A window: one unbroken part of a span's time, on every GPU."""

from collections.abc import Mapping, Sequence

from msgspec import Struct, field

from gpuprobe.accounting import window_figures
from gpuprobe.accounting.combining import usage_of
from gpuprobe.accounting.edges import LoadTicks
from gpuprobe.accounting.figures import Figures, Usage, unknown
from gpuprobe.accounting.levels import Interval, Level
from gpuprobe.accounting.window_figures import GPUWindow, LoadSum

_NO_GPU = "no GPU was seen"
_CAPTURING = "the span began or ended while a CUDA graph was being captured"
_NOTHING, _NO_HIGHS, _NO_LOADS = Level(), Interval(), LoadSum()


class Window(Struct, eq=False, gc=False):
    """The levels at a window's two ends, and the highs between them, by UUID."""

    begin: float
    start: Mapping[str, Level]
    start_error: str | None
    error: str | None
    capturing: bool
    loads_from: float
    """Load readings from this time on lie wholly inside the window, or those just before it."""
    pause_allowed: float
    """How long its stage may stop before the load readings no longer count as one row."""
    finish: float = 0.0
    end: Mapping[str, Level] = field(default_factory=dict)
    highs: dict[str, Interval] = field(default_factory=dict)
    loads: dict[str, LoadSum] = field(default_factory=dict)

    @property
    def eventful(self) -> bool:
        """False if nothing at all was seen to change."""
        return bool(self.highs or self.error or self.capturing)

    def add(self, uuid: str, interval: Interval, ticks: Sequence[LoadTicks]) -> None:
        """Take in one GPU's next interval."""
        earlier = self.highs.get(uuid)
        self.highs[uuid] = earlier.then(interval) if earlier else interval
        for tick in ticks:
            if tick.time >= self.loads_from:
                loads = self.loads.get(uuid, _NO_LOADS)
                self.loads[uuid] = LoadSum(
                    loads.count + tick.count, loads.load + tick.load, loads.unseen + tick.unseen
                )

    def is_steady(self, uuid: str) -> bool:
        """Whether a GPU stayed at one level, and nothing went wrong."""
        return not (uuid in self.highs or self.error or self.capturing)

    def kept(self, uuid: str) -> int:
        """By how much a GPU's memory in use has risen. Quicker than `figures`, and blind to errors."""
        return self.end[uuid].in_use - self.start.get(uuid, _NOTHING).in_use

    def figures(self, uuid: str, *, despite_failure: bool = False) -> Figures:
        """One GPU's figures. `despite_failure` keeps the highs that were seen before and after one."""
        end = self.end[uuid]
        if self.is_steady(uuid):
            return window_figures.steady_figures(end, self.finish - self.begin)
        if self.capturing:
            return unknown(self.finish - self.begin, _CAPTURING, end.driver.total)
        start, highs = self.start.get(uuid, _NOTHING), self.highs.get(uuid, _NO_HIGHS)
        window = GPUWindow(
            self.begin, self.finish, start, end, highs, self.loads.get(uuid, _NO_LOADS), self.error
        )
        if despite_failure and highs.footprint and window_figures.driver_error(window):
            start_known = not (self.start_error or start.driver.error)
            return window_figures.figures_despite_failure(window, start_known)
        return window_figures.figures(window)

    def usage(self, simulated: bool, *, despite_failure: bool = False) -> Usage:
        """Every GPU's figures."""
        gpus = {uuid: self.figures(uuid, despite_failure=despite_failure) for uuid in self.end}
        return usage_of(gpus, self.finish - self.begin, self.error or _NO_GPU, simulated)
