"""A test that checks its own figures as it goes."""

import pytest

from suite_tools import allocate, use


@pytest.fixture
def batch():
    return allocate("200MiB")


def test_it(batch, gpu_usage):
    assert gpu_usage.added == 200 * 2**20
    use("100MiB")
    assert (gpu_usage.added, gpu_usage.kept) == (300 * 2**20, 200 * 2**20)
