"""The first test fails as FAILURE says, and a wider fixture then fails in teardown."""

import os

import pytest

from suite_tools import log, use


@pytest.fixture(scope="session")
def server():
    yield
    raise OSError("cannot stop")


@pytest.fixture
def watcher(request):
    yield
    log(request.session.testsfailed)


def test_first(server, watcher):
    assert os.environ["FAILURE"] != "assertion"
    use("2GiB")


def test_second(server):
    pass
