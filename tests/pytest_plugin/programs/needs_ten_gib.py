"""Tests of which only two fit on a GPU at once."""

import pytest

from suite_tools import use


@pytest.mark.gpu_needs(memory="10GiB")
@pytest.mark.parametrize("number", range(8))
def test_it(number):
    use("10GiB", 0.3)
