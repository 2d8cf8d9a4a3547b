"""`gpuprobe.record`, stages and marks."""

from importlib.util import find_spec

import pytest

import gpuprobe
from machines import GIB, MIB

CONTEXT = 512 * MIB


def test_stages_nest_repeat_and_last_from_mark_to_mark(machine):
    stages = machine.value("recorded.py::nested_and_repeated_stages")
    assert stages == [["load", 100, 100], ["train", 60, 160], ["step", 60, 160], ["save", 10, 110]]


def test_stages_start_nothing_when_nothing_records(machine):
    assert machine.value("recorded.py::stages_with_no_recorder") == [0, False]


def test_short_runs_of_a_stage_have_a_load_only_if_they_are_back_to_back(machine):
    stages = machine.value("recorded.py::short_stages")
    assert stages["steady"]["load"] > 20
    assert (stages["work"]["load"], stages["wait"]["load"]) == (None, None)


def test_the_timeline_has_a_row_for_each_change_of_each_process(machine):
    neighbour = machine.neighbour("1GiB")
    pid = machine.value("recorded.py::spike_in_a_stage")
    rows = gpuprobe.read(machine.folder / "out/run.jsonl").timeline()
    assert set(rows[0]) == {"time_s", "uuid", "pid", "ours", "memory_bytes", "load_percent", "stage"}
    assert [row["time_s"] for row in rows] == sorted(row["time_s"] for row in rows)
    assert {(row["pid"], row["ours"]) for row in rows} == {(pid, True), (neighbour.pid, False)}
    assert [(row["memory_bytes"] - CONTEXT, row["stage"]) for row in rows if row["ours"]] == [
        (0, None),
        (100 * MIB, "load"),
        (0, "load"),
    ]


def test_a_later_recording_starts_from_the_present_state(machine):
    assert machine.value("recorded.py::record_after_an_earlier_span") == [100 * MIB, [100 * MIB + CONTEXT]]


def test_recordings_may_overlap_and_be_read_while_they_run(machine):
    assert machine.value("recorded.py::overlapping_recordings") == [[0, 30], [10, 30], [10, 70]]


def test_a_recording_holds_no_command_line_or_environment(machine, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "hunter2")
    machine.run("recorded.py::child_with_a_password")
    path = machine.folder / "run.jsonl"
    assert gpuprobe.read(path).usage.peak == GIB + CONTEXT
    assert b"hunter2" not in path.read_bytes()


@pytest.mark.parametrize(
    "options", [{"interval": 0}, {"interval": "forever"}, {"pid": 2**30}, {"pid": "self"}]
)
def test_bad_options_are_refused_at_once(options):
    with pytest.raises(gpuprobe.InvalidValue):
        gpuprobe.record(**options)


def test_memory_stays_flat_over_many_runs_of_a_stage(machine):
    assert machine.value("recorded.py::blocks_gained_over_many_stages") < 500


def test_a_stage_stays_out_of_a_compiled_graph(machine):
    if not find_spec("torch"):
        pytest.skip("needs torch.compile")
    assert machine.value("recorded.py::stage_in_a_compiled_function") == [2, ["outside"]]
