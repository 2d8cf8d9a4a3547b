"""What can happen in the middle of an edge."""

import pytest

from gpuprobe._time import TimeBudget
from gpuprobe.allocators import AllocatorReading
from gpuprobe.measuring.readings import needs_the_driver
from machines import MIB


def test_an_answer_that_comes_late_still_gives_its_peak_to_the_spans_around_it(machine):
    assert machine.value("edges.py::answer_comes_late") == 300


def test_an_edge_that_a_signal_handler_asks_for_during_another_goes_next(machine):
    assert machine.value("edges.py::stage_in_a_signal_handler") == [10 * MIB, None, {"in the handler": None}]


def test_an_allocator_that_grows_during_a_reading_is_counted_once_and_whole(machine):
    found = machine.value("edges.py::allocator_grows_between_its_reading_and_the_drivers")
    assert found == [200, 200, [200 * MIB, 0, 0]]


@pytest.mark.parametrize(
    ("reading", "expected"),
    [
        (AllocatorReading(50, 90, 100, 100), False),
        (AllocatorReading(50, 90, 120, 120), True),
        (AllocatorReading(50, 90, 100, 120), True),
        (AllocatorReading(50, 90, 100, 100, False, ("failed_request",)), True),
    ],
)
def test_a_quick_edge_asks_the_driver_when_an_allocator_has_been_to_it(reading, expected):
    assert needs_the_driver(AllocatorReading(10, 10, 100, 100), reading) is expected


def test_needless_waits_are_held_to_a_hundredth_of_the_time():
    budget, waits = TimeBudget(0.0), 0
    for step in range(100_000):  # 100 seconds
        if budget.allows(step / 1000):
            budget.spend(0.001)
            waits += 1
    assert 1000 <= waits <= 1021


def test_looking_ahead_saves_readings_and_misses_no_block(machine):
    kept, readings = machine.value("edges.py::edges_after_looking_ahead")
    assert kept == [0, 2] * 100
    assert readings < 200
