"""Which files a recording may be written to, and what a killed writer leaves in one."""

import os

import pytest

import gpuprobe
from machines import GIB


def test_a_live_recording_is_not_replaced_but_a_finished_one_is(machine):
    first = machine.start("writers.py::record_until_told_and_then_again")
    first.stdout.readline()
    with pytest.raises(gpuprobe.RecordingError, match="being recorded to already"):
        gpuprobe.record(machine.folder / "run.jsonl").start()
    assert first.communicate("\n")[0] == '["first"]\n'
    assert first.returncode == 0


def test_a_recording_replaces_an_earlier_one_and_no_other_file(machine):
    (machine.folder / "train.py").write_text("print('mine')")
    stages, errors = machine.value("writers.py::record_over_other_files")
    assert (stages, len(errors)) == (["new"], 4)
    assert all("choose another" in error for error in errors)
    assert (machine.folder / "train.py").read_text() == "print('mine')"


def test_a_pipe_that_nobody_reads_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(gpuprobe.RecordingError, match="cannot write"):
        gpuprobe.record(tmp_path / "pipe").start()


def test_the_stage_in_which_a_child_is_killed_is_rebuilt(machine):
    added, exact, sources = machine.value("writers.py::record_a_child_that_is_killed")
    assert (added, exact, sources) == (8 * GIB, False, 1)
