"""Worker gw1 dies in its first test. The others wait for its replacement."""

import os

import pytest

from suite_tools import log, tell, wait_for


@pytest.mark.parametrize("number", range(12))
def test_it(number):
    worker = os.environ["PYTEST_XDIST_WORKER"]
    log(f"{worker} {os.environ['CUDA_VISIBLE_DEVICES']}")
    if worker == "gw1":
        os._exit(1)
    tell(worker)
    wait_for("gw2")
