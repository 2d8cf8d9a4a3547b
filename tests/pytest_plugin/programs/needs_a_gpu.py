"""Tests that must not run without a GPU."""

import pytest


def test_hold(gpu_hold):
    raise AssertionError


@pytest.mark.gpu_needs
def test_needs():
    raise AssertionError
