import os

import pytest

from machines import Machine, has_gpu
from suites import Suite

_INHERITED = ("GPUPROBE_", "PYTEST_XDIST_", "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER")
_GPU_CALLS = {"real_driver", "real_torch", "real_cupy"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark the tests that name one of `_GPU_CALLS`. They share the real GPU, so one worker runs them all."""
    for item in items:
        if _GPU_CALLS & set(item.function.__code__.co_names):
            item.add_marker(pytest.mark.gpu)
        if item.get_closest_marker("gpu") and has_gpu():
            item.add_marker(pytest.mark.xdist_group("gpu"))


@pytest.fixture(scope="session", autouse=True)
def _cache_of_our_own(tmp_path_factory):
    """The stand-in's context size must not be remembered for the user's real GPU."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def machine(tmp_path, monkeypatch, request):
    """A simulated machine of this test's own, with one 24 GiB GPU. Subprocesses and pytester inherit it."""
    for name in [name for name in os.environ if name.startswith(_INHERITED)]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("GPUPROBE_LEASE_DIR", str(tmp_path / "leases"))
    may_use_gpu = bool(request.node.get_closest_marker("gpu"))
    machine = Machine(tmp_path, monkeypatch, request.path.parent / "programs", may_use_gpu)
    machine.cards("1x24GiB")
    yield machine
    machine.close()


@pytest.fixture
def suite(machine, pytester):
    return Suite(pytester, machine.programs)
