"""The memory sum for one GPU, from one edge to the next. `advance` applies each rule in turn."""

from msgspec import Struct, structs

from gpuprobe.accounting.context import USUAL_CONTEXT, Context, new_context
from gpuprobe.accounting.edges import DriverReading, Edge
from gpuprobe.accounting.levels import Interval, Level
from gpuprobe.allocators import AllocatorReading


class Change(Struct, gc=False):
    """All that an edge says of one GPU, with what it leaves out filled in from the level before."""

    driver: DriverReading
    allocator: AllocatorReading
    held: int = 0
    answered: bool = True
    """The driver's reading is of this edge."""
    in_step: bool = True
    """The driver's reading and the allocators' are of the same moment."""
    holding: bool = False
    """Only a hold changed."""


class Reserved(Struct, gc=False):
    """What the allocators have taken from the driver."""

    now: int = 0
    high: int = 0
    """The most since they and the driver were last in step."""


def change_at(edge: Edge, uuid: str, before: Level) -> Change:
    """An edge leaves out what has not changed."""
    driver = edge.gpus.get(uuid) or before.driver.at_rest()
    allocator = edge.allocators.get(uuid) or before.allocator.at_rest()
    if edge.holding:
        allocator = without_the_holds_requests(before, allocator)
    in_step = is_in_step(edge, before)
    return Change(
        driver,
        allocator,
        edge.held.get(uuid, before.held),
        answered=in_step or uuid in edge.gpus,
        in_step=in_step and not driver.error,
        holding=edge.holding,
    )


def is_in_step(edge: Edge, before: Level) -> bool:
    """Whether the driver and the allocators were read at the same moment."""
    allocators_not_read = edge.rebuilt and before.allocator.reserved > 0
    return not (edge.error or edge.racing or allocators_not_read)


def without_the_holds_requests(before: Level, allocator: AllocatorReading) -> AllocatorReading:
    """A hold that fills a cache asks the allocator for memory, which is not the job's use."""
    peak = max(allocator.used, before.allocator.used)
    return structs.replace(allocator, peak=peak, exact=True, caveats=allocator.at_rest().caveats)


def unreported_cache(before: Level, change: Change, bare_context: int | None) -> int:
    """While an allocator that does not report its cache is used, all new memory is taken to be that cache."""
    if not change.in_step:
        return before.unreported
    unexplained = change.driver.own - change.held - change.allocator.reserved
    if "unreported_cache" in change.allocator.caveats:
        return max(0, unexplained - (before.direct or bare_context or USUAL_CONTEXT))
    return min(before.unreported, max(0, unexplained - before.context_size))


def direct_now(before: Level, change: Change, reserved: Reserved) -> int:
    """What the process has straight from the driver. Out of step, it moves only as far as it must have."""
    if not change.answered or change.driver.error:
        return before.direct
    unheld = change.driver.own - change.held
    if change.in_step:
        return max(0, unheld - reserved.now)
    least, most = unheld - reserved.high, max(0, unheld)
    return max(least, min(before.direct, most))


def samples_mislead(change: Change) -> bool:
    """Whether the driver's samples show memory that a hold or an allocator had, and no counter tells of."""
    caveats = change.allocator.caveats
    return change.holding or "failed_request" in caveats or "unreported_cache" in caveats


def direct_high(before: Level, change: Change, reserved: Reserved, direct: int) -> int:
    """The most that the process had straight from the driver: at either edge, or surely in a sample."""
    if not change.answered or samples_mislead(change):
        return max(before.direct, direct)
    sampled = change.driver.own_max - reserved.high - max(before.held, change.held)
    return max(before.direct, direct, sampled)


def samples_show_all(before: Level, change: Change, reserved: Reserved) -> bool:
    """With no allocator and no change to a hold, each sample is the whole sum at one moment."""
    return not (reserved.high or before.held != change.held or samples_mislead(change))


def peak_with_context(before: Level, change: Change, reserved: Reserved, direct: int, high: int) -> int:
    """The most in use, plus the context. Highs that may not have coincided are added."""
    driver = change.driver
    if samples_show_all(before, change, reserved):
        return max(driver.job_max - change.held, direct + driver.children)
    allocator = change.allocator
    if "vanished_cache" not in allocator.caveats:
        return allocator.peak + high + driver.children_max
    # What has left the allocator's count may be what is now direct, so it is not added to its own peak.
    beside_the_peak = direct_high(before, change, reserved, direct - (reserved.high - reserved.now))
    return max(allocator.peak + beside_the_peak, allocator.used + direct) + driver.children_max


def lowest_direct(before: Level, change: Change, reserved: Reserved, direct: int, high: int) -> list[int]:
    """Amounts of direct memory that the process had at some time. The context fitted in each."""
    driver = change.driver
    lows = [direct] if change.in_step else []
    if driver.own_low and not reserved.now and samples_show_all(before, change, reserved):
        lows.append(driver.own_low - change.held)
    if not driver.own:  # the context came and went between two edges
        lows.append(high)
    return lows


def peak_of_one_part(before: Level, change: Change) -> int:
    """What was in use whatever the context's size: the allocators' peak if they moved, or the children's."""
    allocator, used = change.allocator, before.allocator.used
    moved = allocator.peak != used or allocator.used != used
    return max(allocator.peak if moved else 0, change.driver.children_max)


def footprint_high(before: Level, change: Change, reserved: Reserved, direct: int) -> int:
    """The highest sample, or what the allocators' counter shows that the samples missed."""
    if not change.in_step:
        return change.driver.job_max
    return max(change.driver.job_max, reserved.high + min(before.direct, direct))


def is_exact(before: Level, change: Change, direct: int, high: int) -> bool:
    """Only the allocators' counters are exact. Anything else that moved was sampled."""
    driver = change.driver
    direct_moved = not change.holding and not high == direct == before.direct
    children_moved = not driver.children_max == driver.children == before.driver.children
    return change.allocator.exact and not (direct_moved or children_moved or driver.stalled)


def _context(
    before: Level, change: Change, reserved: Reserved, direct: int, bare: int | None
) -> Context | None:
    if before.context or not change.driver.own_max:
        return before.context
    return new_context(bare, direct, framework=reserved.high > 0)


def _may_pass_for_context(before: Level, change: Change, context: Context | None) -> bool:
    """A hold makes its context bare."""
    is_new = context is not before.context
    return is_new and context is not None and not context.bare and not change.holding


def advance(before: Level, edge: Edge, uuid: str, bare_context: int | None = None) -> tuple[Level, Interval]:
    """A GPU's level at the next edge, and the interval up to it. It may lower the context's size."""
    change = change_at(edge, uuid, before)
    driver, allocator = change.driver, change.allocator
    unreported = unreported_cache(before, change, bare_context)
    reserved = Reserved(
        allocator.reserved + unreported, max(before.reserved_high, allocator.reserved_peak + unreported)
    )
    direct = direct_now(before, change, reserved)
    high = direct_high(before, change, reserved, direct)
    context = _context(before, change, reserved, direct, bare_context)
    if context:
        for low in lowest_direct(before, change, reserved, direct, high):
            context.is_at_most(low)

    level = Level(
        time=edge.t,
        driver=driver,
        allocator=allocator,
        held=change.held,
        direct=direct,
        context=context if driver.own else None,
        reserved_high=reserved.now if change.in_step else reserved.high,
        unreported=unreported,
        area=before.area_at(edge.t) + driver.area,
        energy=before.energy_at(edge.t) + driver.energy,
    )
    interval = Interval(
        peak=peak_of_one_part(before, change),
        peak_with_context=peak_with_context(before, change, reserved, direct, high),
        context=context,
        direct=high,
        allocator=allocator.peak,
        allocator_at_most=allocator.peak + allocator.unseen,
        children=driver.children_max,
        footprint=footprint_high(before, change, reserved, direct),
        others=driver.others_max,
        shared=driver.was_shared,
        exact=not edge.rebuilt and is_exact(before, change, direct, high),
        new_context=_may_pass_for_context(before, change, context),
        attribution=driver.attribution,
        error=driver.error,
    )
    return level, interval
