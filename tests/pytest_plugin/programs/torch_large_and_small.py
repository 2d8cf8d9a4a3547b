"""Tests of which no two large ones fit on the GPU together."""

import os
import time

import pytest

from torch_tools import product, tensor


@pytest.mark.parametrize("share", [0.55, 0.01] * 4)
def test_it(share):
    _block = tensor(int(share * int(os.environ["FREE_MIB"])))
    product()
    time.sleep(0.5)
