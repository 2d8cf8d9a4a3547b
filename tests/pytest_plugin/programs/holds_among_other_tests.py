"""Tests that hold nearly all memory, and many that would then run out."""

import pytest

from suite_tools import use


@pytest.mark.parametrize("number", range(18))
def test_it(number, request):
    use("2GiB", 0.05)


@pytest.mark.parametrize("number", range(3))
def test_hold(number, gpu_hold):
    gpu_hold(leave="1GiB")
    use("900MiB", 0.2)
