import functools
import os
import subprocess
import sys

import pytest

from machines import Machine


@functools.cache
def _has_gpu():
    env = {name: value for name, value in os.environ.items() if name != "GPUPROBE_SIMULATE"}
    code = "import gpuprobe; assert gpuprobe.devices()"
    return subprocess.run([sys.executable, "-c", code], env=env, capture_output=True).returncode == 0


@pytest.fixture
def machine(tmp_path, monkeypatch, request):
    """The real machine, with the cards that this run was given and its real leases."""
    monkeypatch.delenv("GPUPROBE_SIMULATE", raising=False)
    machine = Machine(tmp_path, monkeypatch, request.path.parent / "programs")
    yield machine
    machine.close()


@pytest.fixture(autouse=True)
def _needs_gpu():
    if not _has_gpu():
        pytest.skip("needs an NVIDIA GPU")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """These tests share the real cards, so under xdist one worker runs them all."""
    for item in items:
        if item.path.is_relative_to(os.path.dirname(__file__)):
            item.add_marker(pytest.mark.xdist_group("hardware"))
