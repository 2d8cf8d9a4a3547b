"""A test that goes over its limit only on its first run."""

import functools

import pytest

from suite_tools import allocate


@functools.cache
def model():
    return allocate("4GiB")


@pytest.mark.gpu_limit("1GiB")
def test_it():
    model()
