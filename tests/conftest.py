import os

import pytest

from machines import Machine
from suites import Suite

_INHERITED = ("GPUPROBE_", "PYTEST_XDIST_", "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER")


@pytest.fixture
def machine(tmp_path, monkeypatch, request):
    """A simulated machine of this test's own, with one 24 GiB card. Subprocesses and pytester inherit it."""
    for name in [name for name in os.environ if name.startswith(_INHERITED)]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("GPUPROBE_LEASE_DIR", str(tmp_path / "leases"))
    machine = Machine(tmp_path, monkeypatch, request.path.parent / "programs")
    machine.cards("1x24GiB")
    yield machine
    machine.close()


@pytest.fixture
def suite(machine, pytester):
    return Suite(pytester, machine.programs)
