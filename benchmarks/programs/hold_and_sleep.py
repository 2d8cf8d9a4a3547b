"""A test for each size and time in the cases.json beside this module."""

import json
import time
from pathlib import Path

import pytest

from gpuprobe.testing import allocate

CASES = json.loads(Path(__file__).with_name("cases.json").read_text())


@pytest.mark.parametrize(("size", "seconds"), CASES)
def test_it(size, seconds):
    with allocate(size):
        time.sleep(seconds)
