"""A test runs out of memory that a fixture and an earlier test have taken."""

import pytest

from suite_tools import KEPT, allocate


@pytest.fixture(scope="module")
def model():
    return allocate("2GiB")


def test_forgetful():
    KEPT.append(allocate("4GiB"))


def test_starved(model):
    _block = allocate("1GiB")
    allocate("12GiB")


def test_quotes_the_error():
    assert "CUDA out of memory" == ""
