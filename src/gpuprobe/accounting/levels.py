"""The sum that joins the driver's readings with the pools' counters, for one card. Pure.

At an edge, in use = the pools' in-use + outside + children, where outside = the driver's figure for this
process - the pools' reserved - holds - the context. Between two edges lies a piece, which has the highs.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

from gpuprobe.accounting.figures import Attribution, Figures, Parts, weaker, without_false_zeros
from gpuprobe.accounting.samples import Reading
from gpuprobe.allocators import AllocatorReading
from gpuprobe.units import MIB

MAX_CONTEXT = 1536 * MIB
"""No context is taken to be larger, so a big block made along with one still shows."""

_BARE_CONTEXT = 800 * MIB
"""With no framework, a context that seems larger than this probably includes a block."""

KERNELS = 256 * MIB
"""A framework loads up to this much when it is first used."""

_UNSEEN = "a library reused memory that it had before, and does not tell how much"


@dataclass(eq=False)
class Context:
    """Its size is the lowest unpooled, unheld memory seen so far, and no more than it must have."""

    size: int = MAX_CONTEXT
    bare: bool = False
    """The size is known to be that of a context with nothing in it."""


def _new_context(bare: int | None, unpooled: int, framework: bool) -> Context:
    """The kernels that a framework loads along with its context are part of it. A block is not."""
    if bare is None or (framework and bare < unpooled <= bare + KERNELS):
        return Context()
    return Context(bare, bare=True)


class Level(NamedTuple):
    """A card at an edge."""

    time: float = 0.0
    driver: Reading = Reading()
    pool: AllocatorReading = AllocatorReading()
    held: int = 0
    unpooled: int = 0
    """Outside and context together."""
    context: Context | None = None
    reserved_high: int = 0
    """The pools' most reserved since the driver last answered."""
    area: float = 0.0
    energy: float = 0.0
    unreported: int = 0
    """What a pool that does not report its cache is taken to have reserved."""

    @property
    def footprint(self) -> int:
        return self.driver.own + self.driver.children

    def parts(self) -> Parts:
        outside = max(0, self.unpooled - self.context.size) if self.context else 0
        return Parts(self.pool.used, outside, self.driver.children)

    def area_at(self, time: float) -> float:
        return self.area + self.footprint * (time - self.time)

    def energy_at(self, time: float) -> float:
        return self.energy + (self.driver.power or 0.0) * (time - self.time)


class Piece(NamedTuple):
    """The highs of some time. Those that include the context wait for its size, which may yet fall."""

    peak: int = 0
    peak_with_context: int = 0
    context: Context | None = None
    pool: int = 0
    unpooled: int = 0
    children: int = 0
    footprint: int = 0
    others: int = 0
    shared: bool = False
    exact: bool = True
    new_context: bool = False
    attribution: Attribution | None = None
    error: str | None = None
    pool_at_most: int = 0

    def in_use(self) -> int:
        return max(self.peak, self.peak_with_context - (self.context.size if self.context else 0))

    def then(self, later: "Piece") -> "Piece":
        same = self.context is later.context
        return Piece(
            max(self.peak if same else self.in_use(), later.peak),
            max(self.peak_with_context if same else 0, later.peak_with_context),
            later.context,
            max(self.pool, later.pool),
            max(self.unpooled if same else 0, later.unpooled),
            max(self.children, later.children),
            max(self.footprint, later.footprint),
            max(self.others, later.others),
            self.shared or later.shared,
            self.exact and later.exact,
            self.new_context or later.new_context,
            weaker(self.attribution, later.attribution),
            self.error or later.error,
            max(self.pool_at_most, later.pool_at_most),
        )


def _unchanged(before: Reading) -> Reading:
    return before._replace(
        own_max=before.own,
        children_max=before.children,
        ours_max=before.own + before.children,
        others_max=before.others or 0,
        was_shared=bool(before.shared),
        own_low=None,
        area=0.0,
        energy=0.0,
        ticks=(),
        stalled=False,
    )


def _unreported(before: Level, unexplained: int, pool: AllocatorReading, bare: int | None) -> int:
    """While such a pool is used, every change in the process's memory is taken to be its cache's."""
    if "unreported_cache" in pool.caveats:
        return max(0, unexplained - (before.unpooled or bare or _BARE_CONTEXT))
    return min(before.unreported, max(0, unexplained - (before.context.size if before.context else 0)))


def step(
    before: Level,
    time: float,
    driver: Reading | None,
    pool: AllocatorReading | None,
    held: int | None,
    *,
    fresh: bool,
    holding: bool,
    bare: int | None = None,
) -> tuple[Level, Piece]:
    """The level at the next edge, and the piece up to it. None means no change.

    `fresh` says that the driver answered at this edge, and `holding` that only a hold changed in the piece.
    """
    answered = driver is not None or fresh
    driver = driver or _unchanged(before.driver)
    pool = pool or before.pool.at_rest()
    held = before.held if held is None else held
    fresh = fresh and not driver.error
    if holding:  # a hold's requests are not the job's
        pool = pool._replace(
            peak=max(pool.used, before.pool.used), exact=True, caveats=pool.at_rest().caveats
        )
    unreported = before.unreported
    if answered and fresh:
        unreported = _unreported(before, driver.own - held - pool.reserved, pool, bare)
    reserved = pool.reserved + unreported
    reserved_high = max(before.reserved_high, pool.reserved_peak + unreported)
    most_held = max(before.held, held)

    unpooled = before.unpooled
    if answered and not driver.error:
        # Out of step with the pools, the driver's figure only bounds what lies outside them.
        most = max(0, driver.own - held - (reserved if fresh else 0))
        unpooled = most if fresh else max(driver.own - reserved_high - held, min(unpooled, most))
    misleading = "failed_request" in pool.caveats or "unreported_cache" in pool.caveats
    sampled = 0 if holding or misleading or not answered else driver.own_max - reserved_high - most_held
    unpooled_high = max(before.unpooled, unpooled, sampled)

    context = before.context
    if driver.own_max and not context:
        context = _new_context(bare, unpooled, framework=bool(reserved_high))
    if context:
        steady = not (holding or reserved or reserved_high or before.held != held)
        settled = driver.own_low - held if steady and driver.own_low else None
        for low in (unpooled if fresh else None, settled, None if driver.own else unpooled_high):
            if low and low > 0:
                context.size = min(context.size, low)

    pool_moved = pool.peak != before.pool.used or pool.used != before.pool.used
    if reserved_high or before.held != held or holding or misleading:
        together = pool.peak + unpooled_high + driver.children_max
    else:  # with no pool, the samples show what coincided
        together = max(driver.ours_max - held, unpooled + driver.children)
    own_moved = not holding and (unpooled_high != before.unpooled or unpooled != before.unpooled)
    children_moved = not driver.children_max == driver.children == before.driver.children
    new_context = context is not before.context
    piece = Piece(
        peak=max(pool.peak if pool_moved else 0, driver.children_max),
        peak_with_context=together,
        context=context,
        pool=pool.peak,
        unpooled=unpooled_high,
        children=driver.children_max,
        footprint=max(driver.ours_max, reserved_high + min(before.unpooled, unpooled) if fresh else 0),
        others=driver.others_max,
        shared=driver.was_shared,
        exact=pool.exact and not (own_moved or children_moved or driver.stalled),
        new_context=new_context and not holding and not (context and context.bare),
        attribution=driver.attribution,
        error=driver.error,
        pool_at_most=pool.peak + pool.unseen,
    )
    level = Level(
        time,
        driver,
        pool,
        held,
        unpooled,
        context if driver.own else None,
        reserved if fresh else reserved_high,
        before.area_at(time) + driver.area,
        before.energy_at(time) + driver.energy,
        unreported,
    )
    return level, piece


class Load(NamedTuple):
    ticks: float = 0
    total: float = 0
    unseen: float = 0

    def percent(self, end: Level) -> tuple[float | None, str | None]:
        if end.driver.no_load:
            return None, "the driver gives no load for this card"
        if not self.ticks:
            return None, "the span is too short for the driver's 200 ms load ticks"
        if self.unseen and not self.total:
            return None, "the driver does not tell our load from that of a busy neighbour"
        return self.total / self.ticks, None


def figures(
    times: tuple[float, float], start: Level, end: Level, piece: Piece, load: Load, error: str | None
) -> Figures:
    """The figures of a window, from the levels at its two ends and the pieces between."""
    begin, finish = times
    duration, total = finish - begin, end.driver.total
    error = error or start.driver.error or piece.error
    attribution = weaker(piece.attribution, end.driver.attribution)
    pool_peak = max(start.pool.used, piece.pool)
    pool_only = pool_peak and (error or (attribution == "device" and not piece.children))
    if error and not pool_only:
        return Figures(duration, total=total, reason=error, load_reason=error)

    first, last = start.parts(), end.parts()
    peak = max(sum(first), sum(last), piece.in_use())
    outside_high = piece.unpooled - piece.context.size if piece.context else 0
    highs = Parts(pool_peak, max(first.outside, outside_high), max(first.children, piece.children))
    if pool_only:  # a change of the whole card may be anyone's, while the pools' counters are ours
        first, last, highs, peak = Parts(first.pool), Parts(last.pool), Parts(pool_peak), pool_peak
    percent, load_reason = (None, error) if error else load.percent(end)
    others, shared = start.driver.others, start.driver.shared or piece.shared
    mean = (end.area_at(finish) - start.area_at(begin)) / duration - start.footprint if duration else 0
    context = end.context.size if end.context else 0
    doubtful = context == MAX_CONTEXT or (context > _BARE_CONTEXT and not end.pool.reserved and not pool_peak)
    doubtful = doubtful and not (end.context and end.context.bare)
    reusable = "unreadable" in end.pool.caveats and first.outside > (KERNELS if start.pool.reserved else 0)
    lower_bound = reusable or piece.pool_at_most > pool_peak
    powered = not error and start.driver.power is not None and end.driver.power is not None
    worked_out = Figures(
        duration=duration,
        peak=peak,
        added=peak - sum(first),
        kept=sum(last) - sum(first),
        footprint=None if pool_only else max(start.footprint, piece.footprint),
        start=sum(first),
        mean=None if pool_only else round(mean / 1024) * 1024,  # finer than that is rounding noise
        load=percent,
        energy=max(0.0, end.energy_at(finish) - start.energy_at(begin)) if powered else None,
        others=None if error or others is None or end.driver.others is None else max(others, piece.others),
        shared=None if error else shared or end.driver.shared,
        exact=piece.exact and not (pool_only or doubtful or lower_bound or attribution == "device"),
        lower_bound=lower_bound,
        attribution="allocator" if pool_only else attribution,
        total=total,
        capacity=end.driver.capacity,
        added_parts=Parts(*(high - low for high, low in zip(highs, first, strict=True))),
        kept_parts=Parts(*(high - low for high, low in zip(last, first, strict=True))),
        new_context=piece.new_context and not pool_only,
        load_ticks=0 if percent is None else int(load.ticks),
        reason=(error or "the driver does not say whose memory is whose") if pool_only else None,
        load_reason=load_reason,
    )
    if lower_bound:
        return without_false_zeros(replace(worked_out, reason=worked_out.reason or _UNSEEN))
    return worked_out


def lower_bounds(seen: Figures, error: str, start_known: bool) -> Figures:
    """What still holds of the figures of a window in which the driver failed for a time."""
    seen = replace(seen, kept=None, kept_parts=Parts(), mean=None, energy=None, exact=False, reason=error)
    return seen if start_known else replace(seen, added=None, added_parts=Parts(), start=None)
