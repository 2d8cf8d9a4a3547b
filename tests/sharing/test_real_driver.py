"""Selecting and holding, on the real GPU or the stand-in driver."""

import pytest

from machines import GIB, MIB
from stand_in_driver import CONTEXT, UNLISTED

pytestmark = pytest.mark.gpu


@pytest.fixture
def idle_machine(machine):
    machine.real_driver()
    if machine.on_real_gpu and not machine.value("select_and_hold.py::any_gpu_is_idle"):
        pytest.skip("no GPU is idle")
    return machine


def test_cuda_sees_what_was_selected_and_selecting_did_not_start_it(machine):
    machine.real_driver()
    assert machine.value("select_and_hold.py::select_all") == {"started": False, "same GPUs": True}


def test_selecting_after_another_librarys_cuinit_is_too_late(machine):
    machine.real_driver()
    assert machine.value("select_and_hold.py::select_after_cuinit") == ["CudaStarted", True]


def test_a_hold_shows_in_nvml_and_footprint_but_not_in_added(idle_machine):
    during, after, added, footprint = idle_machine.value("select_and_hold.py::measure_a_hold")
    assert (during, after, added) == (2 * GIB, 0, 0)
    assert footprint > 2 * GIB


def test_leave_leaves_just_that_and_lending_gives_the_rest(idle_machine):
    fitted = idle_machine.value("select_and_hold.py::what_fits_before_during_and_after_lending")
    assert fitted == [True, False, True, False]


def test_leaving_nothing_takes_all_that_the_driver_will_give(idle_machine):
    assert idle_machine.value("select_and_hold.py::free_after_leaving_nothing") < 16 * MIB


def test_a_hold_can_keep_the_gpu_busy(idle_machine):
    loads = idle_machine.value("select_and_hold.py::loads_under_a_busy_hold")
    assert 30 < sum(loads) / len(loads) < 70


def test_leave_takes_over_torchs_cache_and_survives_empty_cache(idle_machine):
    idle_machine.real_torch()
    assert idle_machine.value("select_and_hold.py::leave_beside_torchs_cache") == [0, False, True]


def test_a_hold_takes_over_torchs_cache_and_is_never_added(machine):
    machine.real_torch("1x24GiB")
    used, added, kept = machine.value("select_and_hold.py::hold_more_than_torchs_cache_leaves")
    assert (used, added, kept) == (8 * GIB + CONTEXT + UNLISTED, 0, 0)
