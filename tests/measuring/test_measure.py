"""`gpuprobe.measure`, as a block and as a decorator."""

import json
import os
import re

import pytest

import stand_in_driver
from machines import GIB, MIB

CONTEXT = 512 * MIB


@pytest.mark.parametrize("bindings", ["simulated", "real"])
def test_the_four_figures(machine, bindings):
    if bindings == "real":
        machine.real_bindings()
    first, second, third, idle = machine.value("measured.py::four_spans")

    def four(usage):
        return [usage[name] // MIB for name in ("peak", "added", "kept", "footprint")]

    context = (stand_in_driver.CONTEXT if bindings == "real" else CONTEXT) // MIB
    assert four(first) == [200, 200, 0, 200 + context]
    assert four(second) == [1124, 1124, 100, 1124 + context]
    assert four(third) == [100, 0, -100, 100 + context]
    assert four(idle) == [0, 0, 0, context]
    assert [usage["exact"] for usage in (first, second, idle)] == [False, False, True]
    assert (first["new_context"], second["new_context"]) == (False, False)  # `allocate` shows it bare
    assert 0 < second["mean"] <= second["added"]
    assert (second["attribution"], second["simulated"]) == ("pid", bindings == "simulated")


def test_a_block_is_seen_while_the_gil_is_held(machine):
    assert machine.value("measured.py::block_while_the_gil_is_held") == 300 * MIB


def test_a_neighbour_that_comes_and_goes_moves_none_of_the_jobs_figures(machine):
    job = machine.start("measured.py::pause_twice_in_a_span")
    job.stdout.readline()
    neighbour = machine.neighbour("8GiB")
    print(file=job.stdin, flush=True)
    job.stdout.readline()
    neighbour.kill()
    neighbour.wait()
    usage = json.loads(job.communicate("\n")[0])
    assert (usage["added"], usage["kept"], usage["footprint"]) == (100 * MIB, 100 * MIB, 100 * MIB + CONTEXT)
    assert (usage["others"], usage["shared"]) == (8 * GIB + CONTEXT, True)


def test_load_is_the_share_of_time_at_work_and_unknown_for_a_short_span(machine):
    half, short = machine.value("measured.py::long_and_short_work")
    assert half["load"] == pytest.approx(50, abs=20)
    assert half["energy"] > 50 * half["duration"]
    assert not half["shared"]
    assert short["load"] is None or short["duration"] > 0.4
    assert short["load"] is not None or "too short" in short["load_reason"]


def test_a_busy_neighbours_load_is_never_the_jobs(machine):
    machine.neighbour("1GiB", duty=1)
    no_context, idle = machine.value("measured.py::idle_without_and_with_a_context")
    assert (no_context["load"], no_context["shared"]) == (0, True)
    assert idle["load"] is None


def test_figures_can_be_read_while_the_span_runs_and_outlive_it(machine):
    assert machine.value("measured.py::read_early_and_copy") == [10, 30, 30, 30]


def test_the_decorator_prints_a_line_for_the_whole_run_of_each_kind_of_function(machine):
    result = machine.run("measured.py::decorate_each_kind_of_function")
    assert json.loads(result.stdout) == ["result", [None], "raised"]
    lines = re.findall(
        r"gpuprobe: (?:\w+\.<locals>\.)?(\w+): .* added ~(\d+) MiB, mean .* of the GPU, load .*simulated",
        result.stderr,
    )
    assert lines == [("plain", "2"), ("named", "4"), ("stream", "6"), ("coroutine", "8")]


def test_overlapping_spans_of_tasks_each_have_their_own_time(machine):
    assert machine.value("measured.py::overlapping_tasks") == {"first": 120, "second": 24}


def test_threads_may_measure_and_name_stages_all_at_once(machine):
    least, most, stages = machine.value("measured.py::many_threads")
    assert 10 <= least <= most <= 40
    assert stages == 200


def test_holds_are_footprint_only_whenever_they_were_taken(machine):
    before, during = machine.value("measured.py::holds_before_and_during_a_span")
    assert (before["peak"], before["footprint"]) == (0, 100 * MIB + CONTEXT)
    assert (during["added"], during["kept"]) == (30 * MIB, 30 * MIB)
    assert during["footprint"] > 8 * GIB


def test_only_visible_gpus_are_measured(machine, monkeypatch):
    machine.cards("4x24GiB")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,1")
    assert machine.value("measured.py::mib_added_by_gpu_index") == {"3": 10, "1": 0}


@pytest.mark.parametrize(
    ("quirks", "remark"), [({"failing_list": True}, "attribution device"), ({}, "others were on the GPU")]
)
def test_a_measured_functions_line_says_how_far_to_trust_it(machine, quirks, remark):
    machine.real_bindings(**quirks)
    machine.neighbour("2GiB")
    line = machine.run("measured.py::call_a_decorated_function").stderr
    assert "added ~" in line
    assert remark in line
    assert ("attribution" in line) == bool(quirks)


def test_the_simulator_leaves_no_file(machine):
    path = machine.value("measured.py::the_simulators_file")
    assert path.startswith("/dev/shm/")
    assert not os.path.exists(path)
