"""A context's size is learnt once, so that a block made along with one is counted."""

import fcntl
import os
import sys

import pytest

from gpuprobe import read
from gpuprobe.driver.nvidia import context_file
from gpuprobe.driver.nvidia.context_probe import size_from
from machines import MIB


@pytest.fixture
def remembered(tmp_path, monkeypatch):
    """Gives the sizes that this machine, new as it is, has come to remember."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return lambda: [path.read_text() for path in tmp_path.glob("cache/gpuprobe/*")]


@pytest.mark.parametrize("quirks", [{}, {"host_pids": True}])
def test_the_size_is_learnt_and_remembered(machine, remembered, quirks):
    machine.real_bindings(**quirks)
    assert machine.value("with_the_context.py::in_a_span", 900) == [900, False, 0]
    assert remembered() == [str(518 * MIB)]
    machine.real_bindings(exclusive=True)  # where no second process could find out
    assert machine.value("with_the_context.py::in_a_span", 100) == [100, False, 0]


def test_a_block_from_before_the_first_span_is_in_use(machine, remembered):
    machine.real_bindings()
    assert machine.value("with_the_context.py::before_the_first_span", 300) == 300


def test_torchs_first_kernels_are_context_and_a_block_beside_them_is_not(machine):
    machine.real_torch("1x24GiB")
    assert machine.value("with_the_context.py::beside_torch", 0) == 4
    assert 904 <= machine.value("with_the_context.py::beside_torch", 900) <= 904 + 92


@pytest.mark.parametrize(("neighbour", "quirks"), [("14GiB", {}), (None, {"exclusive": True})])
def test_no_second_context_is_made_where_it_could_be_in_the_way(machine, remembered, neighbour, quirks):
    machine.real_bindings(**quirks)
    if neighbour:
        machine.neighbour(neighbour)
    assert machine.value("with_the_context.py::in_a_span", 100)[:2] == [0, True]
    assert remembered() == []


def test_a_block_that_passes_for_context_is_not_exact(machine, remembered):
    machine.real_bindings(exclusive=True)
    assert machine.value("with_the_context.py::exact_after_a_block", 900) is False


def test_a_folder_that_cannot_be_written_only_costs_time(machine, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", "/dev/null")
    machine.real_bindings()
    assert machine.value("with_the_context.py::in_a_span", 900)[0] == 900


def test_an_outer_recording_does_not_count_the_process_that_finds_out(machine, remembered, pytester):
    machine.real_bindings()
    job = [sys.executable, machine.programs / "records_itself.py"]
    assert pytester.run(sys.executable, "-m", "gpuprobe", "run", "-o", "outer.jsonl", "--", *job).ret == 0
    assert remembered() == [str(518 * MIB)]
    usage = read("outer.jsonl").usage
    assert (usage.footprint, usage.others) == (518 * MIB, 0)


@pytest.mark.parametrize(
    ("before", "during", "after", "size"),
    [
        ({1: 600}, {1: 600, 2: 518}, {1: 600}, 518),
        ({1: 600}, {1: 900, 2: 518}, {1: 900}, 518),  # a neighbour grew for good
        ({1: 600}, {1: 900, 2: 518}, {1: 600}, None),  # a neighbour rose and fell too
        ({0: 600}, {0: 1118}, {0: 600}, 518),  # only the whole GPU's memory is known
        ({0: 600}, {0: 1218}, {0: 700}, None),
    ],
)
def test_the_size_is_that_of_the_one_row_that_rose_and_fell(before, during, after, size):
    rows = [{pid: mib * MIB for pid, mib in each.items()} for each in (before, during, after)]
    assert size_from(*rows) == (size and size * MIB)


def test_a_process_that_keeps_the_file_locked_costs_only_the_size(machine, remembered, tmp_path):
    machine.real_bindings()
    machine.value("with_the_context.py::in_a_span", 100)
    (path,) = tmp_path.glob("cache/gpuprobe/*")
    with path.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        assert machine.value("with_the_context.py::in_a_span", 100)[:2] == [0, True]


def test_a_try_that_failed_is_not_repeated_for_an_hour(tmp_path):
    path = tmp_path / "size"
    assert context_file.is_due(path)
    context_file.write(path, None)
    assert not context_file.is_due(path)
    os.utime(path, (0, 0))
    assert context_file.is_due(path)
