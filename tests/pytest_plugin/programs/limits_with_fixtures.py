"""A test's own fixture counts against its limit; its teardown and a wider fixture do not."""

import pytest

from suite_tools import allocate, use


@pytest.fixture(scope="module")
def model():
    return allocate("4GiB")


@pytest.fixture
def batch():
    with allocate("600MiB"):
        yield
    use("2GiB")


@pytest.mark.gpu_limit("1GiB")
def test_over(batch):
    use("600MiB")


@pytest.mark.gpu_limit("1 gib")
def test_under(model, batch):
    use("424MiB")


def test_unmarked():
    use("2GiB")
