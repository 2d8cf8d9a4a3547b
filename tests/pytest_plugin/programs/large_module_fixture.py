"""Tests that do not fit beside a second worker's copy of their fixture."""

import pytest

from suite_tools import allocate, use


@pytest.fixture(scope="module")
def model():
    return allocate("8GiB")


@pytest.mark.parametrize("number", range(8))
def test_it(model, number):
    use("10GiB" if number % 2 else "1GiB")
