"""Combining figures."""

from gpuprobe import Figures, Usage
from gpuprobe.accounting import combine


def usage(duration=1.0, **figures):
    return Usage(duration, devices={"GPU-a": Figures(duration, **figures)})


def test_repeats_have_the_largest_memory_and_the_time_weighted_load():
    both = combine(
        [usage(peak=5, added=1, load=100, load_ticks=1), usage(3, peak=3, added=2, load=20, load_ticks=3)]
    )
    assert (both.duration, both.peak, both.added, both.load) == (4, 5, 2, 40)


def test_ranks_have_the_largest_of_each_figure_and_the_weakest_labels():
    ranks = [
        usage(peak=5, load=10, exact=True, attribution="pid"),
        usage(3, peak=3, load=80, attribution="device"),
    ]
    both = combine(ranks, "beside")
    assert (both.duration, both.peak, both.load, both.exact, both.attribution) == (3, 5, 80, False, "device")


def test_windows_leave_out_what_happened_between_them():
    both = combine(
        [usage(start=0, peak=5, added=5, kept=4), usage(start=100, peak=103, added=3, kept=-4)], "then"
    )
    assert (both.added, both.kept) == (7, 0)


def test_an_unknown_window_makes_the_span_unknown_but_an_unknown_repeat_only_inexact():
    parts = [usage(peak=5, added=5, kept=0, exact=True), Usage(1.0, reason="no driver")]
    paused, repeated = combine(parts, "then"), combine(parts)
    assert (paused.added, paused.reason) == (None, "no driver")
    assert (repeated.added, repeated.exact, repeated.reason) == (5, False, "no driver")


def test_a_gpu_that_cannot_be_read_makes_the_top_level_inexact():
    gpus = {"GPU-a": Figures(1.0, peak=5, exact=True), "GPU-b": Figures(1.0, reason="lost")}
    top = combine([Usage(1.0, devices=gpus)])
    assert (top.peak, top.exact) == (5, False)
