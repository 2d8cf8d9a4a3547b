"""Tests whose needs include their module's fixture."""

import pytest

from suite_tools import allocate, use

pytestmark = pytest.mark.gpu_needs(memory="16GiB")


@pytest.fixture(scope="module")
def model():
    return allocate("14GiB")


def test_first(model):
    use("2GiB")


def test_second(model):
    use("2GiB")
