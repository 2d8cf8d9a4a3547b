"""A suite for real and simulated GPUs alike. It needs no framework: pytest --gpu-report examples"""

import subprocess
import sys
import time

import pytest

import gpuprobe
from gpuprobe.testing import allocate, busy

CACHE = []


@pytest.fixture(scope="module")
def model():
    with allocate("1GiB") as weights:
        yield weights


def run_batch(size):
    """Halve the batch until it fits, as a training script might. Returns the size that did."""
    try:
        with allocate(size):
            time.sleep(0.05)
    except gpuprobe.OutOfMemory:
        return run_batch(size // 2)
    return size


def test_parse_config():
    assert gpuprobe.parse_size("1 GiB") == 2**30


@pytest.mark.gpu_limit("1GiB")
def test_small_batch(model):
    assert run_batch(256 * 2**20) == 256 * 2**20


@pytest.mark.gpu_needs(memory="2GiB")
def test_large_batch(model):
    assert run_batch(2 * 2**30) == 2 * 2**30


def test_training_loop(model, gpu_usage):
    with allocate("512MiB"):
        busy(1.5, duty=0.5)
    assert gpu_usage.added is None or gpu_usage.added < 2**30


def test_worker_process():
    code = "import time, gpuprobe; block = gpuprobe.testing.allocate('300MiB'); time.sleep(0.1)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_forgets_to_free():
    """--gpu-leaks=warn names this one."""
    CACHE.append(allocate("64MiB"))
    assert CACHE[-1].size == 64 * 2**20


def test_falls_back_when_memory_is_short(gpu_hold):
    try:
        gpu_hold(leave="1GiB")
    except gpuprobe.NoFreeGPU as error:
        pytest.skip(f"others are on the GPU: {error}")
    assert run_batch(3 * 2**30) == 768 * 2**20
