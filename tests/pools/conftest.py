import pytest


@pytest.fixture
def machine(machine):
    machine.stand_ins()
    return machine
