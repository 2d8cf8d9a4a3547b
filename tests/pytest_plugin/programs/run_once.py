"""Tests whose figures are in doubt, and which refuse a second run."""

import pytest

import gpuprobe
from suite_tools import KEPT, allocate, log


@pytest.mark.gpu_run_once
@pytest.mark.gpu_limit("100MiB")
def test_hides_in_the_context():
    log("first")
    cuda = gpuprobe.driver.cuda()
    cuda.retain(0)
    cuda.allocate(0, 400 * 2**20)


@pytest.mark.gpu_run_once
def test_leaks():
    log("second")
    KEPT.append(allocate("64MiB"))
