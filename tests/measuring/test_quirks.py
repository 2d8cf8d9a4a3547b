"""Containers, WSL, MIG and old drivers, through pynvml and libcuda."""

import json

import pytest

from machines import GIB, MIB
from stand_in_driver import CONTEXT, UNLISTED


@pytest.mark.parametrize(
    ("quirks", "attribution"),
    [
        ({"host_pids": True}, "matched"),
        ({"hidden_neighbours": True}, "pid"),
        ({"host_pids": True, "hidden_neighbours": True}, "matched"),
        ({"no_process_memory": True}, "device"),
        ({"failing_list": True}, "device"),
        ({"scrambled_rows": True}, "device"),
        ({"no_device_memory": True}, "pid"),
        ({"no_v3": True, "bad_name": True, "no_power": True}, "pid"),
        ({"mig": 0}, "pid"),
        ({"lost": 0}, "pid"),
    ],
    ids=str,
)
def test_the_jobs_memory_is_right_beside_a_neighbour_and_says_how_it_is_known(machine, quirks, attribution):
    machine.real_bindings("2x24GiB", **quirks)
    machine.neighbour("2GiB")
    first, second = machine.value("quirks.py::two_spans")
    assert (first["added"], first["kept"], second["added"]) == (200 * MIB, 0, 100 * MIB)
    assert (second["footprint"], second["attribution"]) == (100 * MIB + CONTEXT, attribution)
    # A hidden neighbour is known only as the memory that no listed process has.
    neighbour = 2 * GIB + CONTEXT + (UNLISTED if "hidden_neighbours" in quirks else 0)
    assert second["others"] == (None if attribution == "device" else neighbour)
    assert second["shared"] is not False
    assert (second["energy"] is None) == ("no_power" in quirks or "mig" in quirks)  # slices have no power


def test_the_gpu_is_the_one_that_cuda_uses_among_unlike_ones(machine, monkeypatch):
    machine.real_bindings("24GiB,80GiB")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    (gpu,) = machine.value("quirks.py::two_spans")[1]["devices"].values()
    assert (gpu["total"] // GIB, gpu["added"]) == (80, 100 * MIB)


def test_listing_and_recording_leave_the_job_on_no_gpu(machine):
    machine.real_bindings("24GiB,80GiB", host_pids=True)
    machine.neighbour("1GiB")
    assert machine.value("quirks.py::list_and_record") == [False, 1]


def test_under_mig_load_is_unknown(machine):
    machine.real_bindings(mig=0)
    usage, loads = machine.value("quirks.py::record_work")
    assert (usage["load"], loads) == (None, [None])
    assert "no load" in usage["load_reason"]


def test_a_hidden_neighbours_load_is_not_the_jobs_though_the_driver_says_so(machine):
    machine.real_bindings(hidden_neighbours=True)
    machine.neighbour("1GiB", duty=1)
    assert machine.value("quirks.py::idle_with_a_context") == [None, True]


def test_without_process_memory_an_allocators_counters_are_preferred_to_the_whole_gpu(machine):
    machine.real_torch(no_process_memory=True)
    job = machine.start("torch_jobs.py::pause_in_a_span")
    job.stdout.readline()
    machine.neighbour("2GiB")
    assert json.loads(job.communicate("\n")[0]) == [100 * MIB, "allocator"]


def test_a_failing_load_call_costs_only_the_load(machine):
    machine.real_bindings(failing_load=True)
    assert machine.value("quirks.py::select_and_measure") == [100 * MIB, None, None]
