"""Set-up, call and teardown each take memory."""

import pytest

from suite_tools import allocate, use


@pytest.fixture
def batch():
    with allocate("200MiB"):
        yield
    use("30MiB")


def test_it(batch):
    use("100MiB")
