"""The rules of merging and thinning."""

import random

import pytest

from gpuprobe import read
from gpuprobe.recording.event_reader import EventReader
from gpuprobe.reports.recording import report_of
from gpuprobe.reports.timeline.averages import highest, mean, resampled
from gpuprobe.reports.timeline.curves import curves
from gpuprobe.reports.timeline.merger import job_load
from gpuprobe.reports.timeline.series import points
from reports.written import Written


@pytest.mark.parametrize(
    ("gpu_load", "own_loads", "expected"),
    [
        (90, [30, 40], 70),
        (50, [30, 40], 50),
        (90, [30, None], 30),
        (90, [0, None], None),
        (None, [1, 2], None),
    ],
)
def test_workers_loads_add_up_to_no_more_than_the_gpus(gpu_load, own_loads, expected):
    assert job_load(gpu_load, own_loads) == expected


@pytest.mark.parametrize(
    ("values", "seconds", "expected"),
    [([10, 40], [2, 1], 20), ([10, 40], None, 25), ([10, None, 40], None, 25), ([None, None], [1, 1], None)],
)
def test_a_mean_is_of_the_known_values_by_their_time(values, seconds, expected):
    assert mean(values, seconds) == expected


@pytest.mark.parametrize(("average", "expected"), [(highest, [None, 8, 2, None]), (mean, [None, 5, 2, None])])
def test_a_curve_is_unknown_before_its_first_point_and_after_its_last(average, expected):
    assert resampled([1, 1.5, 3], [8, 2, None], (0, 4), 4, average) == expected


def test_a_slots_load_is_weighted_by_time(tmp_path):
    written = Written(tmp_path / "r.jsonl").load(9, 100).load(10, 20).load(10.2, 20)
    [gpu] = curves(report_of(read(written.finish(20))), width=10)
    assert [(work.time, work.load) for work in gpu.work] == [(0, 10), (10, 20), (20, None)]


@pytest.mark.parametrize("share_left_out", [0, 0.3])
def test_ticks_in_batches_give_what_single_ticks_do(tmp_path, monkeypatch, share_left_out):
    chance, written = random.Random(0), Written(tmp_path / "r.jsonl", gpus=3)
    for tick in range(1, 1500):
        gpus = [gpu for gpu in range(3) if chance.random() >= share_left_out]
        written.loads(tick / 5, {gpu: chance.randrange(100) for gpu in gpus})
    written.gap(100.1, "lost").memory(150, 1)
    model = report_of(read(written.finish(290)))

    def everything():
        by_series = sorted(points(model), key=lambda point: (point.uuid, point.metric))
        return by_series, curves(model, width=7)

    in_batches = everything()
    monkeypatch.setattr(EventReader, "with_ticks_in_batches", lambda self, by: self.in_order())
    assert in_batches == everything()
