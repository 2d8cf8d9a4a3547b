"""Random edges, through the tracker. Quick ways to a figure must agree with the plain ones."""

import dataclasses
import random

import pytest

from gpuprobe.accounting import Repeats, combine
from gpuprobe.accounting.edges import DriverReading, Edge, LoadTicks, SpanStart
from gpuprobe.accounting.samples import SampleTotals, Share
from gpuprobe.accounting.spans import SpanTracker
from gpuprobe.allocators import AllocatorReading
from machines import MIB

GPUS = ("GPU-a", "GPU-b")


def driver_reading(own, high=0, **rest):
    high = max(own, high) * MIB
    return DriverReading(own=own * MIB, own_max=high, job_max=high, **{"power": 70, **rest})


def random_edge(chance, time):
    edge = Edge("a", time)
    for uuid in GPUS:
        if chance.random() < 0.2:
            used = chance.randrange(100) * MIB
            edge.allocators[uuid] = AllocatorReading(used, used + chance.randrange(9) * MIB, 0, 0)
        if not time or chance.random() < 0.2:
            ticks = [LoadTicks(time, 1, chance.randrange(100), 0)]
            edge.gpus[uuid] = driver_reading(500 + chance.randrange(3) * 100, 800, ticks=ticks)
    return edge


def random_runs(seed, count):
    chance, tracker, runs = random.Random(seed), SpanTracker(simulated=False), []
    tracker.feed(Edge("a", 0.0, gpus=dict.fromkeys(GPUS, driver_reading(500))))
    for number in range(count):
        begin, end = random_edge(chance, 1.0 + number), random_edge(chance, 1.9 + number)
        begin.begin, end.end = [SpanStart(number, "stage", "step")], [number]
        tracker.feed(begin)
        runs += tracker.feed(end)
    return runs


def flat(usage):
    gpus = {"top": usage, **usage.devices}
    names = [field.name for field in dataclasses.fields(usage.devices[GPUS[0]]) if "parts" not in field.name]
    return {(uuid, name): getattr(gpu, name) for uuid, gpu in gpus.items() for name in names}


@pytest.mark.parametrize(("seed", "count"), [(1, 1), (2, 2), (3, 30), (4, 1100)])
def test_repeats_in_batches_equal_all_runs_combined(seed, count):
    runs, repeats = random_runs(seed, count), Repeats()
    for run in runs:
        repeats.add(run)
    found, expected = flat(repeats.usage()), flat(combine(run.usage() for run in runs))
    for key, value in expected.items():
        is_a_sum = key[1] in ("duration", "mean", "load", "energy") and value is not None
        assert found[key] == (pytest.approx(value, rel=1e-4) if is_a_sum else value), key


def test_a_span_may_have_kept_memory_just_when_its_figures_say_so():
    runs = random_runs(5, 300)
    by_figures = [any(gpu.kept > 0 for gpu in run.usage().devices.values()) for run in runs]
    assert [run.may_have_kept() for run in runs] == by_figures
    assert 0 < sum(by_figures) < len(runs)


def test_a_context_that_was_seen_empty_between_two_edges_hides_no_block():
    """Both edges find a block, so only the samples show the context's size."""
    totals, tracker = SampleTotals(), SpanTracker(simulated=False)
    tracker.feed(Edge("a", 0.0, begin=[SpanStart(1, "stage", "step")]))
    for time, own in [(0.1, 700), (1.0, 500), (2.0, 600)]:
        totals.update(time, Share(own * MIB))
    (span,) = tracker.feed(Edge("a", 3.0, end=[1], gpus={GPUS[0]: totals.cut(3.0)}))
    assert (span.usage().added, span.usage().kept) == (200 * MIB, 100 * MIB)


def test_a_context_that_is_still_starting_is_not_taken_at_its_size_so_far():
    totals = SampleTotals()
    for time, own in [(1.0, 100), (1.1, 300), (1.2, 500)]:
        totals.update(time, Share(own))
    assert totals.cut(2.0).own_low == 500


@pytest.mark.parametrize(("pause", "ticks"), [(0.001, 1), (0.1, 0)])
def test_a_stage_that_starts_again_at_once_shares_the_load_ticks(pause, ticks):
    tracker = SpanTracker(simulated=False)
    tracker.feed(Edge("a", 0.0, begin=[SpanStart(1, "stage", "step")], gpus={GPUS[0]: driver_reading(500)}))
    tracker.feed(Edge("a", 0.3, end=[1]))
    tracker.feed(Edge("a", 0.3 + pause, begin=[SpanStart(2, "stage", "step")]))
    reading = driver_reading(500, ticks=[LoadTicks(0.5, 1, 80, 0)])
    (second,) = tracker.feed(Edge("a", 0.6, end=[2], gpus={GPUS[0]: reading}))
    assert second.usage().load_ticks == ticks
