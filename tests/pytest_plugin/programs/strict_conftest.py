"""A conftest.py that fails any test after which the process is not as it was."""

import os
import random
import threading

import pytest


def state():
    names = {name: value for name, value in os.environ.items() if name != "PYTEST_CURRENT_TEST"}
    return names, threading.active_count(), random.getstate(), len(os.listdir("/proc/self/fd"))


@pytest.fixture(autouse=True)
def unchanged(request):
    before = state()
    yield
    assert request.node.rep_call
    assert state() == before


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item, call):
    report = yield
    setattr(item, "rep_" + call.when, report)
    assert None not in item.funcargs.values() or "unchanged" in item.funcargs
    return report
