"""`gpuprobe.devices`, through pynvml and libcuda."""

import pytest

from gpuprobe import driver
from machines import GIB, MIB
from stand_in_driver import CONTEXT, UNLISTED

LIST = "listings.py::usable"
FAILURE = "listings.py::failure"


def test_an_idle_gpu_uses_nothing_whatever_the_driver_reserves(machine):
    machine.real_bindings()
    (gpu,) = machine.value(LIST)
    assert (gpu["used"], gpu["free"], gpu["load"], gpu["processes"]) == (0, 24 * GIB, 0, [])
    assert not gpu["simulated"]


@pytest.mark.parametrize("quirk", ["no_v3", "bad_name", "no_power", "no_device_memory", "exclusive"])
def test_a_missing_reading_costs_no_other(machine, quirk):
    machine.real_bindings(**{quirk: True})
    neighbour = machine.neighbour("1GiB")
    (gpu,) = machine.value(LIST)
    assert gpu["processes"] == [{"pid": neighbour.pid, "memory": GIB + CONTEXT, "compute": True}]
    assert gpu["used"] == (None if quirk == "no_device_memory" else GIB + CONTEXT + UNLISTED)
    assert (gpu["power"] is None) == (quirk == "no_power")
    assert gpu["compute_mode"] == ("exclusive" if quirk == "exclusive" else "shared")


@pytest.mark.parametrize("quirk", ["failing_list", "scrambled_rows"])
def test_a_list_that_cannot_be_trusted_is_unknown_and_not_empty(machine, quirk):
    machine.real_bindings(**{quirk: True})
    machine.neighbour("1GiB")
    machine.neighbour("1GiB")
    assert machine.value(LIST)[0]["processes"] is None


def test_a_hidden_neighbour_shows_as_unexplained_memory(machine):
    machine.real_bindings(hidden_neighbours=True)
    machine.neighbour("1GiB")
    assert machine.value("listings.py::unexplained") == GIB + CONTEXT + UNLISTED


def test_a_lost_gpu_is_left_out_and_shows_its_error_among_all(machine):
    machine.real_bindings("4x24GiB", lost=1)
    usable, every = machine.value("listings.py::usable_and_all")
    assert [gpu["index"] for gpu in usable] == [0, 2, 3]
    assert "GPU is lost" in every[1]["error"]


def test_mig_slices_are_the_devices_and_have_no_load(machine):
    machine.real_bindings(mig=0)
    slices = machine.value(LIST)
    assert [(gpu["uuid"][:4], gpu["free"], gpu["load"]) for gpu in slices] == [("MIG-", 12 * GIB, None)] * 2


@pytest.mark.parametrize(("order", "index"), [("FASTEST_FIRST", 1), ("PCI_BUS_ID", 0)])
def test_an_integer_means_the_gpu_that_cuda_gives_it(machine, monkeypatch, order, index):
    machine.real_bindings("24GiB,80GiB")
    monkeypatch.setenv("CUDA_DEVICE_ORDER", order)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    (gpu,), started = machine.value("listings.py::usable_and_whether_cuda_started")
    assert (gpu["index"], started) == (index, False)


@pytest.mark.parametrize(
    ("quirks", "advice"),
    [
        ({"init_error": 9}, "load the NVIDIA kernel module"),
        ({"init_error": 18}, "reboot"),
        ({"hanging": True}, "did not answer in 1 s"),
    ],
)
def test_a_broken_driver_gives_its_cause(machine, quirks, advice):
    machine.real_bindings(**quirks)
    assert advice in machine.value(FAILURE, "DriverError")


def test_a_forked_child_can_list_too(machine):
    machine.real_bindings()
    assert machine.value("listings.py::count_in_a_forked_child") == 1


def test_simulated_gpus_say_so(machine):
    machine.cards("24GiB, 2x80G")
    assert [(gpu["total"] // GIB, gpu["simulated"]) for gpu in machine.value(LIST)] == [
        (24, True),
        (80, True),
        (80, True),
    ]


@pytest.mark.parametrize("gpus", ["yes", "0x24GiB", "2x24"])
def test_a_bad_simulator_setting_is_refused(machine, gpus):
    machine.cards(gpus)
    assert "GPUPROBE_SIMULATE" in machine.value(FAILURE, "InvalidValue")


def test_a_processs_mappings_tell_which_libraries_it_has_loaded(machine):
    machine.real_bindings()
    nothing, nvml, cuda = machine.value("listings.py::libraries_seen_as_they_load")
    assert (nothing, nvml, cuda) == ([False, False], [True, False], [True, True])


def test_a_process_that_cannot_be_seen_may_be_on_a_gpu_and_is_not_known_to_use_cuda():
    nobody = 2**31 - 1
    assert (driver.is_loaded_in(nobody), driver.uses_cuda(nobody)) == (True, False)


def test_the_simulator_knows_its_context_size_and_a_real_driver_learns_it(machine, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(machine.folder / "cache"))
    program = "listings.py::context_size_before_and_after_learning"
    assert machine.value(program) == [512 * MIB, 512 * MIB, 512 * MIB, 0]
    machine.real_bindings()
    assert machine.value(program) == [None, CONTEXT, CONTEXT, 1]
