"""Which processes belong to the job."""

import json

import pytest

from machines import GIB, MIB

CONTEXT = 512 * MIB


def test_a_child_counts_whole(machine):
    usage = machine.value("family.py::short_lived_child")
    assert (usage["added"], usage["kept"], usage["others"]) == (GIB + CONTEXT, 0, 0)
    assert usage["added_parts"] == [0, 0, GIB + CONTEXT]


@pytest.mark.parametrize("how", ["executed", "forked"])
def test_an_orphan_still_belongs_to_the_job(machine, how):
    assert machine.value("family.py::orphan", how) == [GIB + CONTEXT, 0]


def test_a_forked_child_measures_itself_and_leaves_the_parents_recorders_alone(machine):
    job = machine.neighbour("2GiB")
    lines = machine.run("family.py::fork_while_recording", job.pid).stdout.splitlines()
    assert list(map(json.loads, lines)) == [
        100 * MIB,
        [["after"], [100 * MIB + CONTEXT, None], [2 * GIB + CONTEXT, None]],
    ]


def test_peers_are_left_out_only_while_their_recorder_runs(machine):
    assert machine.value("family.py::peers") == [4096, 2560, 1536, 4096]


def test_another_process_can_be_recorded(machine):
    job, _ = machine.neighbour("2GiB"), machine.neighbour("1GiB")
    usage, left = machine.value("family.py::record_another_process", job.pid)
    assert (usage["peak"], usage["others"], left) == (2 * GIB + CONTEXT, 5 * GIB + 2 * CONTEXT, 0)


def test_a_childs_stages_go_into_the_recording_that_its_environment_names(machine):
    assert machine.value("family.py::child_with_a_stage") == {"inside": 10 * MIB}


def test_a_stale_inherited_address_harms_no_file(machine, monkeypatch):
    other = machine.folder / "results.csv"
    other.write_text("loss\n")
    monkeypatch.setenv("GPUPROBE_RECORDING", str(other))
    machine.run("one_stage.py")
    assert other.read_text() == "loss\n"
