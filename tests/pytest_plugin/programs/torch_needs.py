"""Twice over, a test that needs and takes NEEDED_MIB."""

import os

import pytest

from torch_tools import tensor

NEEDED_MIB = int(os.environ["NEEDED_MIB"])


@pytest.mark.gpu_needs(memory=f"{NEEDED_MIB}MiB")
@pytest.mark.parametrize("number", range(2))
def test_it(number):
    tensor(NEEDED_MIB)
