"""The rules that turn a window's levels and highs into figures."""

import pytest

from gpuprobe.accounting import window_figures
from gpuprobe.accounting.context import Context
from gpuprobe.accounting.edges import DriverReading
from gpuprobe.accounting.levels import Interval, Level
from gpuprobe.accounting.window_figures import GPUWindow, LoadSum
from gpuprobe.allocators import AllocatorReading
from machines import MIB

CONTEXT = Context(500 * MIB, bare=True)


def level(used=0, reserved=0, outside=0, caveats=(), context=CONTEXT, **driver):
    direct = context.size + outside * MIB
    allocator = AllocatorReading(used * MIB, used * MIB, reserved * MIB, reserved * MIB, True, caveats)
    return Level(0.0, DriverReading(own=direct + allocator.reserved, **driver), allocator, 0, direct, context)


def window(start=None, end=None, **rest):
    start = start or level()
    return GPUWindow(0.0, 2.0, start, end or start, **rest)


@pytest.mark.parametrize(
    ("loads", "no_load", "percent", "why"),
    [
        (LoadSum(4, 200, 0), False, 50, None),
        (LoadSum(4, 0, 0), False, 0, None),
        (LoadSum(4, 100, 3), False, 25, None),
        (LoadSum(4, 0, 4), False, None, "busy neighbour"),
        (LoadSum(), False, None, "too short"),
        (LoadSum(4, 200, 0), True, None, "no load"),
    ],
)
def test_load_is_the_mean_of_the_ticks_or_says_why_not(loads, no_load, percent, why):
    found, reason = window_figures.load(window(level(no_load=no_load), loads=loads))
    assert found == percent
    assert why in reason if why else reason is None


@pytest.mark.parametrize(("start", "end", "joules"), [(70, 70, 140), (None, 70, None), (70, None, None)])
def test_energy_needs_power_at_both_ends(start, end, joules):
    assert window_figures.energy(window(level(power=start), level(power=end))) == joules


def test_the_mean_is_of_the_footprint_above_the_starts():
    start, end = level(), level(outside=100)
    end.time, end.area = 1.0, start.area_at(1.0)
    assert window_figures.mean_footprint(window(start, end)) == 50 * MIB


@pytest.mark.parametrize(("start", "end", "most"), [(5, 0, 9), (12, 0, 12), (None, 0, None), (0, None, None)])
def test_others_are_unknown_if_they_are_at_either_end(start, end, most):
    found = window(level(others=start), level(others=end), highs=Interval(others=9))
    assert window_figures.others(found) == most


@pytest.mark.parametrize(
    ("start", "highs", "expected"),
    [
        (level(), Interval(allocator=50, allocator_at_most=900), True),
        (level(), Interval(allocator=900, allocator_at_most=900), False),
        (level(outside=100, caveats=("unreadable",)), Interval(), True),
        (level(outside=100), Interval(), False),
        (level(caveats=("unreadable",)), Interval(), False),  # it has nothing to reuse
        (level(reserved=20, outside=100, caveats=("unreadable",)), Interval(), False),  # those are kernels
    ],
)
def test_when_a_peak_is_only_a_lower_bound(start, highs, expected):
    assert window_figures.is_lower_bound(window(start, highs=highs)) is expected


@pytest.mark.parametrize(
    ("context", "reserved", "expected"),
    [
        (Context(500 * MIB), 0, False),
        (Context(900 * MIB), 0, True),
        (Context(900 * MIB), 20, False),
        (Context(900 * MIB, bare=True), 0, False),
        (Context(), 20, True),
    ],
)
def test_a_large_context_of_unknown_size_may_hide_a_block(context, reserved, expected):
    assert (
        window_figures.context_may_hide_a_block(window(level(reserved=reserved, context=context))) is expected
    )


@pytest.mark.parametrize(
    ("trouble", "allocator", "added", "attribution"),
    [
        ({"error": "no driver"}, 0, None, None),
        ({"error": "no driver"}, 300, 300, "allocator"),
        ({"attribution": "device"}, 300, 300, "allocator"),
        ({"attribution": "device"}, 0, 2000, "device"),
        ({"attribution": "device", "children": 1}, 300, 2000, "device"),
    ],
)
def test_the_allocators_counters_serve_where_the_driver_cannot(trouble, allocator, added, attribution):
    highs = Interval(0, CONTEXT.size + 2000, CONTEXT, allocator=allocator, **trouble)
    figures = window_figures.figures(window(highs=highs))
    assert (figures.added, figures.attribution, figures.exact) == (added, attribution, False)


@pytest.mark.parametrize(("start_known", "added"), [(True, 2000), (False, None)])
def test_a_whole_run_keeps_the_highs_that_were_seen_around_a_failure(start_known, added):
    highs = Interval(0, CONTEXT.size + 2000, CONTEXT, error="lost")
    figures = window_figures.figures_despite_failure(window(highs=highs), start_known)
    assert (figures.peak, figures.added, figures.kept) == (2000, added, None)
    assert (figures.exact, figures.reason) == (False, "lost")


def test_steady_figures_follow_the_time_and_the_contexts_size():
    steady = level(context=Context(900 * MIB), power=70)
    assert window_figures.steady_figures(steady, 2.0).energy == 140
    steady.context.is_at_most(500 * MIB)
    later = window_figures.steady_figures(steady, 3.0)
    assert (later.peak, later.added, later.energy) == (400 * MIB, 0, 210)
