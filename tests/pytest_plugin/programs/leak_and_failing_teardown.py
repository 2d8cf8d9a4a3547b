"""A leaking test whose wider fixture fails in teardown."""

import pytest

from suite_tools import KEPT, allocate


@pytest.fixture(scope="module")
def server():
    yield
    raise OSError("cannot stop")


def test_it(server):
    KEPT.append(allocate("64MiB"))
