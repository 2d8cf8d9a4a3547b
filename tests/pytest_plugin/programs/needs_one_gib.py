"""A small test with a `gpu_needs` marker."""

import pytest

from suite_tools import use


@pytest.mark.gpu_needs(memory="1GiB")
def test_it():
    use("100MiB")
