"""Tests that cannot share a GPU. Those numbered in DIE kill their worker."""

import os

import pytest

from suite_tools import allocate, use


@pytest.mark.parametrize("number", range(12))
def test_it(number):
    with allocate("14GiB"):
        if str(number) in os.environ.get("DIE", "").split():
            os.kill(os.getpid(), 9)
        use(0)
