"""Tests that take known sizes in different ways."""

import subprocess
import sys

import pytest

import gpuprobe
from suite_tools import allocate, use

CHILD = "import time, gpuprobe; block = gpuprobe.testing.allocate('300MiB'); time.sleep(0.5)"


@pytest.fixture
def batch():
    return allocate("200MiB")


@pytest.fixture(scope="module")
def model():
    return allocate("1GiB")


def test_first():
    use("2GiB")


def test_small():
    use("10MiB")


def test_idle():
    pass


def test_fixture(batch):
    pass


def test_model(model):
    use("100MiB")


def test_model_again(model):
    use("50MiB")


def test_child():
    subprocess.run([sys.executable, "-c", CHILD], check=True)


def test_last_gpu():
    use("400MiB", device=len(gpuprobe.devices()) - 1)
