"""The first matrix product, under a limit, beside tests that really are at fault."""

import os

import pytest

from suite_tools import KEPT, log
from torch_tools import product, tensor


def test_warm_up():
    if os.environ["WARM"] == "True":
        tensor(1)


@pytest.mark.gpu_limit("20MiB")
def test_product():
    log("ran")
    product()


@pytest.mark.gpu_limit("20MiB")
def test_keeps_too_much():
    KEPT.append(tensor(32))


@pytest.mark.gpu_limit("100MiB")
def test_over():
    tensor(200)


def test_leaks():
    KEPT.append(tensor(64))


def test_next():
    tensor(10)
