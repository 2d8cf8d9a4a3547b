"""`gpu_needs` markers, for a 24 GiB GPU of which a neighbour has 16 GiB."""

import os

import pytest


@pytest.mark.gpu_needs(memory="4GiB")
def test_fits():
    assert "CUDA_VISIBLE_DEVICES" not in os.environ


@pytest.mark.gpu_needs(memory="30GiB")
def test_too_large():
    pass


@pytest.mark.gpu_needs(count=2)
def test_too_many():
    pass


@pytest.mark.gpu_needs(memory="12GiB")
def test_busy():
    pass


@pytest.mark.gpu_needs(exclusive=True)
def test_exclusive():
    pass


@pytest.mark.gpu_needs(memroy="1GiB")
def test_typo():
    pass


@pytest.mark.skip
@pytest.mark.gpu_needs(memory="12GiB")
def test_skipped_anyway():
    pass
