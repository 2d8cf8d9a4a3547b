"""One GPU's figures for one window, from the levels at its two ends and the interval between."""

from msgspec import Struct, structs

from gpuprobe.accounting.context import KERNELS
from gpuprobe.accounting.figures import Figures, Parts, copy_as, unknown, weaker
from gpuprobe.accounting.levels import Interval, Level

_NOT_WHOSE = "the driver does not say whose memory is whose"
_REUSED = "a library reused memory that it had before, and does not tell how much"


class LoadSum(Struct, frozen=True, gc=False):
    """The driver's load readings that lie inside a window, added up."""

    count: float = 0
    load: float = 0
    unseen: float = 0


class GPUWindow(Struct, gc=False):
    """All that is known of one GPU from one time to another."""

    begin: float
    finish: float
    start: Level
    end: Level
    highs: Interval = Interval()
    loads: LoadSum = LoadSum()
    error: str | None = None
    """Why the driver gave no reading of any GPU at an end, or its readings in between are gone."""


def driver_error(window: GPUWindow) -> str | None:
    """Why the driver's figures cannot be used, if so."""
    return window.error or window.start.driver.error or window.highs.error


def allocator_peak(window: GPUWindow) -> int:
    """The most that the allocators had in use."""
    return max(window.start.allocator.used, window.highs.allocator)


def load(window: GPUWindow) -> tuple[float | None, str | None]:
    """The job's mean load in percent, or else why it is unknown."""
    loads = window.loads
    if window.end.driver.no_load:
        return None, "the driver gives no load for this GPU"
    if not loads.count:
        return None, "the span is too short for the driver's 200 ms load ticks"
    if loads.unseen and not loads.load:
        return None, "the driver does not tell the job's load from that of a busy neighbour"
    return loads.load / loads.count, None


def energy(window: GPUWindow) -> float | None:
    """The whole GPU's joules."""
    start, end = window.start, window.end
    if start.driver.power is None or end.driver.power is None:
        return None
    return max(0.0, end.energy_at(window.finish) - start.energy_at(window.begin))


def mean_footprint(window: GPUWindow) -> int:
    """The time-weighted footprint above the start's, in whole KiB, since the rest is rounding noise."""
    duration = window.finish - window.begin
    if duration < 1e-9:
        return 0
    area = window.end.area_at(window.finish) - window.start.area_at(window.begin)
    return round((area / duration - window.start.footprint) / 1024) * 1024


def others(window: GPUWindow) -> int | None:
    """The neighbours' most memory."""
    at_start = window.start.driver.others
    if at_start is None or window.end.driver.others is None:
        return None
    return max(at_start, window.highs.others)


def is_lower_bound(window: GPUWindow) -> bool:
    """Whether a library may have used more than was seen, out of memory that it had already."""
    if window.highs.allocator_at_most > allocator_peak(window):
        return True
    if "unreadable" not in window.end.allocator.caveats:
        return False
    kernels = KERNELS if window.start.allocator.reserved else 0
    return window.start.outside > kernels


def context_may_hide_a_block(window: GPUWindow) -> bool:
    """Whether the context seems too large to be only that."""
    context = window.end.context
    framework = window.end.allocator.reserved > 0 or allocator_peak(window) > 0
    return context is not None and context.may_hide_a_block(framework)


def _whole_sum(window: GPUWindow) -> Figures:
    start, end, highs = window.start, window.end, window.highs
    used, outside, children = start.allocator.used, start.outside, start.driver.children
    at_start = used + outside + children
    kept_parts = Parts(end.allocator.used - used, end.outside - outside, end.driver.children - children)
    kept = sum(kept_parts)
    peak = max(at_start, at_start + kept, highs.in_use)
    attribution = weaker(highs.attribution, end.driver.attribution)
    lower_bound = is_lower_bound(window)
    percent, load_reason = load(window)
    return Figures(
        duration=window.finish - window.begin,
        peak=peak,
        added=peak - at_start,
        kept=kept,
        footprint=max(start.footprint, highs.footprint),
        start=at_start,
        mean=mean_footprint(window),
        load=percent,
        energy=energy(window),
        others=others(window),
        shared=start.driver.shared or highs.shared or end.driver.shared,
        exact=highs.exact
        and not (lower_bound or attribution == "device" or context_may_hide_a_block(window)),
        attribution=attribution,
        total=end.driver.total,
        capacity=end.driver.capacity,
        added_parts=Parts(
            max(0, highs.allocator - used), max(0, highs.outside - outside), max(0, highs.children - children)
        ),
        kept_parts=kept_parts,
        new_context=highs.new_context,
        load_ticks=0 if percent is None else int(window.loads.count),
        reason=_REUSED if lower_bound else None,
        load_reason=load_reason,
        lower_bound=lower_bound,
    )


def _allocators_alone(whole: Figures, window: GPUWindow, reason: str) -> Figures:
    used, peak = window.start.allocator.used, allocator_peak(window)
    kept = window.end.allocator.used - used
    return copy_as(
        Figures,
        whole,
        peak=peak,
        start=used,
        added=peak - used,
        added_parts=Parts(peak - used),
        kept=kept,
        kept_parts=Parts(kept),
        footprint=None,
        mean=None,
        exact=False,
        attribution="allocator",
        new_context=False,
        reason=reason,
    )


def _without_the_driver(window: GPUWindow, error: str) -> Figures:
    duration, driver = window.finish - window.begin, window.end.driver
    nothing = unknown(duration, error, driver.total)
    if not allocator_peak(window):
        return nothing
    known = copy_as(Figures, nothing, capacity=driver.capacity, lower_bound=is_lower_bound(window))
    return _allocators_alone(known, window, error)


def figures(window: GPUWindow) -> Figures:
    """The whole sum if the driver's figures can be used, and else the allocators' alone."""
    if error := driver_error(window):
        return _without_the_driver(window, error)
    whole = _whole_sum(window)
    # A change of the whole GPU may be anyone's, while the allocators' counters are the job's.
    if whole.attribution == "device" and allocator_peak(window) and not window.highs.children:
        return _allocators_alone(whole, window, _NOT_WHOSE)
    return whole


def figures_despite_failure(window: GPUWindow, start_known: bool) -> Figures:
    """What still holds of a window in which the driver failed for a time: the highs that were seen."""
    error = driver_error(window)
    start = structs.replace(window.start, driver=structs.replace(window.start.driver, error=None))
    highs = structs.replace(window.highs, error=None)
    seen = figures(structs.replace(window, start=start, highs=highs, error=None))
    seen = copy_as(
        Figures, seen, kept=None, kept_parts=Parts(), mean=None, energy=None, exact=False, reason=error
    )
    return seen if start_known else copy_as(Figures, seen, added=None, added_parts=Parts(), start=None)


def steady_figures(level: Level, duration: float) -> Figures:
    """The figures of a time in which nothing changed. Most spans come here, so it works them out once."""
    if level.steady is None or level.steady[0] != level.context_size:
        level.steady = level.context_size, figures(GPUWindow(level.time, level.time + 1, level, level))
    second = level.steady[1]
    joules = None if second.energy is None else second.energy * duration
    return copy_as(Figures, second, duration=duration, energy=joules)
