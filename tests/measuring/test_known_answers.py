"""Workloads of known size, on the real GPU or the stand-in driver. Sizes are in MiB."""

import pytest


def near(machine, added, kept):
    """A real driver may be one of its 2 MiB steps off."""
    return pytest.approx([added, kept], abs=2 if machine.on_real_gpu else 0)


def test_raw_driver_calls(machine):
    machine.real_driver()
    assert machine.value("known_answers.py::raw_blocks") == {
        "first": near(machine, 256, 0),
        "steady": near(machine, 512, 512),
        "brief": near(machine, 128, 0),
        "GIL held": near(machine, 64, 0),
        "idle": near(machine, 0, 0),
    }


def test_a_child_counts_with_its_context(machine):
    machine.real_driver()
    bare, loaded = machine.value("known_answers.py::children", 0, 512)
    assert bare[0] > 0
    assert loaded == near(machine, bare[0] + 512, 0)


def test_a_neighbour_is_not_ours(machine):
    machine.real_driver()
    machine.neighbour("1GiB")
    assert machine.value("known_answers.py::kept_block", "256MiB") == near(machine, 256, 256)


def test_load(machine):
    machine.real_driver()
    usage = machine.value("known_answers.py::half_load")
    if machine.on_real_gpu and (usage["shared"] or usage["load"] is None):
        pytest.skip("needs a whole GPU to itself")
    assert usage["load"] == pytest.approx(50, abs=10)
