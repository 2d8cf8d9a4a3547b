"""Tests of up to LARGEST_MIB, which take TEST_SECONDS each. The largest cannot share a GPU."""

import os
import random

import pytest

from suite_tools import use

LARGEST_MIB = int(os.environ.get("LARGEST_MIB", "20480"))
SECONDS = float(os.environ.get("TEST_SECONDS", "0.15"))
SIZES = [round(100 * 200 ** random.Random(number).random()) for number in range(20)] + [LARGEST_MIB] * 4


@pytest.mark.parametrize("number", range(len(SIZES)))
def test_it(number):
    use(f"{SIZES[number]}MiB", SECONDS)
