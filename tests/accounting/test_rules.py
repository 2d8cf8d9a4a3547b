"""Each rule of the memory sum, by itself. Sizes are in MiB."""

import pytest

from gpuprobe.accounting import rules
from gpuprobe.accounting.context import Context, new_context
from gpuprobe.accounting.edges import DriverReading, Edge
from gpuprobe.accounting.levels import Interval, Level
from gpuprobe.accounting.rules import Change, Reserved
from gpuprobe.allocators import AllocatorReading
from machines import MIB

GPU = "GPU-a"
NOTHING = AllocatorReading()


def change(allocator=NOTHING, *, held=0, answered=True, in_step=True, holding=False, **driver):
    return Change(DriverReading(**driver), allocator, held, answered, in_step, holding)


def test_what_an_edge_leaves_out_is_unchanged_and_has_no_highs_of_its_own():
    before = Level(
        driver=DriverReading(own=600, own_max=900), allocator=AllocatorReading(10, 50, 60, 80), held=7
    )
    found = rules.change_at(Edge("a", 1.0), GPU, before)
    assert (found.driver.own, found.driver.own_max, found.held) == (600, 600, 7)
    assert found.allocator == AllocatorReading(10, 10, 60, 60)


@pytest.mark.parametrize(
    ("flags", "reserved", "in_step"),
    [
        ({}, 100, True),
        ({"error": "no answer"}, 100, False),
        ({"racing": True}, 100, False),
        ({"rebuilt": True}, 100, False),
        ({"rebuilt": True}, 0, True),
    ],
)
def test_when_the_driver_and_the_allocators_are_in_step(flags, reserved, in_step):
    before = Level(allocator=AllocatorReading(reserved=reserved))
    assert rules.is_in_step(Edge("a", 1.0, **flags), before) is in_step


def test_a_holds_requests_are_no_peak():
    filled = AllocatorReading(30, 8000, 8000, 8000, False, ("failed_request",))
    before = Level(allocator=AllocatorReading(used=30))
    assert rules.without_the_holds_requests(before, filled) == AllocatorReading(30, 30, 8000, 8000)


@pytest.mark.parametrize(
    ("direct", "unreported", "own", "caveats", "expected"),
    [
        (0, 0, 18_518, ("unreported_cache",), 18_000),  # all but the bare context
        (818, 18_000, 19_818, ("unreported_cache",), 19_000),  # growth while it is used
        (518, 18_000, 18_818, (), 18_000),  # a raw block while it is not
        (518, 18_000, 1518, (), 1000),  # it has given some back
    ],
)
def test_an_unreported_cache_takes_what_changes_while_it_is_used(direct, unreported, own, caveats, expected):
    before = Level(direct=direct, unreported=unreported, context=Context(518))
    assert rules.unreported_cache(before, change(AllocatorReading(caveats=caveats), own=own), 518) == expected


@pytest.mark.parametrize(
    ("now", "reserved", "expected"),
    [
        (change(own=2000, held=400), Reserved(1000, 1000), 600),
        (change(own=2000, answered=False, in_step=False), Reserved(), 500),
        (change(own=2000, error="lost", in_step=False), Reserved(), 500),
        (change(own=500, in_step=False), Reserved(1000, 1000), 500),  # the allocator grew after the reading
        (change(own=1500, in_step=False), Reserved(0, 1000), 500),  # or shrank after it
        (change(own=1800, in_step=False), Reserved(1000, 1000), 800),  # that much must be direct
        (change(own=300, in_step=False), Reserved(1000, 1000), 300),  # and no more can be
    ],
)
def test_direct_memory_is_what_no_allocator_or_hold_has(now, reserved, expected):
    assert rules.direct_now(Level(direct=500), now, reserved) == expected


@pytest.mark.parametrize(
    ("now", "expected"),
    [
        (change(own_max=1900), 900),
        (change(own_max=1900, held=300), 600),
        (change(own_max=1200), 550),
        (change(own_max=1900, answered=False), 550),
        (change(own_max=1900, holding=True), 550),
        (change(AllocatorReading(caveats=("failed_request",)), own_max=23_000), 550),
    ],
)
def test_the_high_of_direct_memory_counts_only_what_a_sample_proves(now, expected):
    assert rules.direct_high(Level(direct=500), now, Reserved(1000, 1000), direct=550) == expected


@pytest.mark.parametrize(
    ("now", "reserved", "expected"),
    [
        (change(job_max=1500, children_max=1000), Reserved(), 1500),  # the two highs did not coincide
        (change(AllocatorReading(peak=300), job_max=1500, children_max=1000), Reserved(400, 400), 2200),
        (change(AllocatorReading(peak=400, caveats=("vanished_cache",))), Reserved(0, 400), 500),
        (change(job_max=9000, held=8000), Reserved(), 900),  # a hold came, so the samples mislead
    ],
)
def test_highs_are_added_unless_the_samples_show_what_coincided(now, reserved, expected):
    assert rules.peak_with_context(Level(), now, reserved, direct=500, high=900) == expected


@pytest.mark.parametrize(
    ("now", "reserved", "lows"),
    [
        (change(own=900), Reserved(), [900]),
        (change(own=900, in_step=False), Reserved(), []),
        (change(own=900, own_low=500), Reserved(), [900, 500]),
        (change(own=900, own_low=500), Reserved(0, 400), [900]),  # the low may have had some cache in it
        (change(own=0, in_step=False), Reserved(), [1200]),
    ],
)
def test_what_a_context_must_have_fitted_in(now, reserved, lows):
    assert rules.lowest_direct(Level(), now, reserved, direct=900, high=1200) == lows


@pytest.mark.parametrize(
    ("now", "expected"),
    [
        (change(AllocatorReading(100, 100)), 0),
        (change(AllocatorReading(100, 300)), 300),
        (change(AllocatorReading(100, 100), children_max=700), 700),
    ],
)
def test_one_part_alone_is_a_peak_whatever_the_contexts_size(now, expected):
    assert rules.peak_of_one_part(Level(allocator=AllocatorReading(used=100)), now) == expected


@pytest.mark.parametrize(("in_step", "expected"), [(True, 2500), (False, 900)])
def test_an_allocators_counter_shows_a_footprint_that_no_sample_caught(in_step, expected):
    now = change(job_max=900, in_step=in_step)
    assert rules.footprint_high(Level(direct=500), now, Reserved(0, 2000), direct=600) == expected


@pytest.mark.parametrize(
    ("now", "direct", "high", "exact"),
    [
        (change(AllocatorReading(peak=300)), 500, 500, True),
        (change(AllocatorReading(exact=False)), 500, 500, False),
        (change(), 500, 600, False),
        (change(), 400, 500, False),
        (change(holding=True), 400, 500, True),
        (change(children_max=700), 500, 500, False),
        (change(stalled=True), 500, 500, False),
    ],
)
def test_only_counters_are_exact(now, direct, high, exact):
    assert rules.is_exact(Level(direct=500), now, direct, high) is exact


@pytest.mark.parametrize(
    ("bare", "direct", "framework", "size", "known"),
    [
        (518, 1418, False, 518, True),
        (518, 610, False, 518, True),
        (518, 610, True, 610, False),  # torch's first kernels
        (518, 1510, True, 518, True),
        (None, 1418, False, 1418, False),
        (None, 9000, False, 1536, False),
    ],
)
def test_a_new_context_includes_a_frameworks_kernels_and_no_block(bare, direct, framework, size, known):
    context = new_context(bare and bare * MIB, direct * MIB, framework)
    context.is_at_most(direct * MIB)
    assert (context.size // MIB, context.bare) == (size, known)


def test_a_peak_follows_its_contexts_size_until_that_context_has_gone():
    first, second = Context(900), Context(500)
    both = Interval(peak_with_context=1000, context=first).then(
        Interval(peak_with_context=1200, context=first)
    )
    first.is_at_most(600)
    assert both.in_use == 600
    assert both.then(Interval(peak_with_context=700, context=second)).in_use == 600


def test_the_worked_example_of_the_architecture_page():
    def reading(own, own_max, children=0):
        sizes = {"own": own, "own_max": own_max, "children": children, "children_max": children}
        return DriverReading(job_max=own_max + children, **sizes)

    first = Edge("a", 0.0, gpus={GPU: reading(2518, 2518)})
    first.allocators[GPU] = AllocatorReading(1000, 1000, 2000, 2000)
    second = Edge("a", 1.0, gpus={GPU: reading(3618, 3818, 600)})
    second.allocators[GPU] = AllocatorReading(1200, 2800, 3000, 3000)
    start, _ = rules.advance(Level(), first, GPU, bare_context=518)
    end, interval = rules.advance(start, second, GPU, bare_context=518)
    assert (start.in_use, interval.in_use, end.in_use) == (1000, 3700, 1900)
    assert (interval.footprint, interval.exact) == (4418, False)
