import pytest

from machines import MIB


@pytest.fixture(params=["simulator", "real bindings"])
def machine(machine, request):
    if request.param == "real bindings":
        machine.real_bindings()
    return machine


def test_a_block_lasts_until_it_is_freed_left_or_dropped(machine):
    assert machine.value("workloads.py::mib_in_use_as_blocks_come_and_go") == [100, 0, 10, 0, 4, 0]


def test_mistakes_raise_errors_that_say_what_to_do(machine):
    errors = machine.value("workloads.py::errors_of_mistakes")
    assert errors[0].startswith("OutOfMemory: cannot allocate 1024.00 GiB")
    assert errors[1].startswith("InvalidValue: 3 does not name one of the 1 GPUs")
    assert errors[2].startswith("InvalidValue: duty is a share")


def test_a_block_from_before_measuring_began_is_not_taken_for_context(machine):
    usage = machine.value("workloads.py::measure_beside_an_earlier_block")
    assert (usage["start"], usage["peak"]) == (300 * MIB, 400 * MIB)
