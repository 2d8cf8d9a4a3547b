"""Whose process is whose, where the driver gives the host's PIDs or no sizes."""

import json

import pytest

from machines import GIB, MIB
from stand_in_driver import CONTEXT, UNLISTED


def test_a_host_pid_that_happens_to_exist_here_is_still_matched(machine):
    machine.real_bindings()
    assert machine.value("unmatched_pids.py::host_pid_of_a_bystander") == [100 * MIB, 0, "matched"]


@pytest.mark.parametrize(
    ("quirk", "unlisted"), [("host_pids", 0), ("no_process_memory", UNLISTED), ("failing_list", UNLISTED)]
)
def test_a_child_that_cannot_be_told_by_its_pid_is_counted_and_labelled(machine, quirk, unlisted):
    """With no sizes in the list, the whole GPU's growth is all there is to go by."""
    machine.real_bindings(**{quirk: True})
    assert machine.value("unmatched_pids.py::start_a_child") == [GIB + CONTEXT + unlisted, "device", False]


@pytest.mark.parametrize("quirk", ["host_pids", "no_process_memory", "failing_list"])
def test_with_nothing_of_the_job_on_the_gpu_a_new_neighbour_is_not_counted(machine, quirk):
    machine.real_bindings(**{quirk: True})
    job = machine.start("unmatched_pids.py::pause_with_no_context")
    job.stdout.readline()
    machine.neighbour("2GiB")
    assert json.loads(job.communicate("\n")[0]) == [0, 0]
