"""The sampler's pure rules."""

import pytest

from gpuprobe.accounting.samples import Share
from gpuprobe.driver import Memory
from gpuprobe.sampler import load
from gpuprobe.sampler.gpu_tracker import share_by_pid
from gpuprobe.sampler.pacing import pace_for
from gpuprobe.sampler.polling import Snapshot, without_probes
from gpuprobe.sampler.whole_gpu import WholeGPU

OWN, CHILD, NEIGHBOUR = 1, 2, 3


@pytest.mark.parametrize(
    ("rows", "hidden", "share"),
    [
        ({OWN: 500, CHILD: 300}, 0, Share(500, 300, 0, False)),
        ({OWN: 500, NEIGHBOUR: 200}, 100, Share(500, 0, 300, True)),
        ({OWN: 500}, 100, Share(500, 0, 100, True)),
        ({OWN: None, NEIGHBOUR: None}, 0, Share(0, 0, None, True)),
        ({NEIGHBOUR: None}, 0, Share(0, 0, 800, True)),  # with the job absent, all is the neighbour's
        (None, 0, Share(0, 0, None, None)),
    ],
)
def test_whose_a_gpus_memory_is(rows, hidden, share):
    children = {CHILD} & set(rows or ())
    assert share_by_pid(Snapshot(Memory(800, 200), rows, hidden), OWN, children) == share


def test_a_probe_is_left_out_of_the_list_and_of_the_gpus_memory():
    snapshot = Snapshot(Memory(1100, 900), {OWN: 600, 9: 500})
    assert without_probes(snapshot, lambda pid: pid == 9) == Snapshot(Memory(600, 1400), {OWN: 600})


@pytest.mark.parametrize(
    ("percent", "present", "shared", "hidden", "method"),
    [
        (80, False, True, False, "none"),
        (80, True, False, False, "all"),
        (0, True, True, True, "all"),
        (80, True, True, True, "unknown"),
        (80, True, True, False, "by process"),
    ],
)
def test_how_the_jobs_load_is_told(percent, present, shared, hidden, method):
    assert load.method_for(percent, job_present=present, shared=shared, hidden_neighbour=hidden) == method


@pytest.mark.parametrize(
    ("by_pid", "part"), [({OWN: 30, CHILD: 20, NEIGHBOUR: 30}, 50), ({OWN: 99}, 80), ({NEIGHBOUR: 80}, None)]
)
def test_the_jobs_part_of_a_shared_load(by_pid, part):
    assert load.part_by_process(80, by_pid, lambda pid: pid != NEIGHBOUR) == part


@pytest.mark.parametrize(
    ("interval", "cost", "pace"),
    [(0.005, 0.00005, 0.005), (0.005, 0.0005, 0.02), (0.005, 1.0, 0.1), (0.001, 0.0001, 0.001), (2, 1.0, 2)],
)
def test_polls_are_spaced_out_to_stay_within_their_share_of_a_core(interval, cost, pace):
    assert pace_for(interval, cost) == pytest.approx(pace)


def test_the_whole_gpus_change_counts_from_its_lowest_level():
    whole = WholeGPU()
    whole.update(0.0, 2000, shared=True)
    whole.start_again(0.0, base=2000)
    whole.update(1.0, 1500, shared=True)
    whole.follow_down()
    whole.update(2.0, 1800, shared=True)
    reading = whole.totals.cut(3.0)
    assert (reading.own, reading.own_max, reading.others) == (300, 300, None)
