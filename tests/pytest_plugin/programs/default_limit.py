"""Tests for a default limit of 100 MiB."""

import pytest

from suite_tools import use


def test_default():
    use("200MiB")


@pytest.mark.gpu_limit(None)
def test_lifted():
    use("200MiB")


@pytest.mark.gpu_limit(1.5)
def test_bad():
    pass


def test_own_failure():
    use("200MiB")
    assert 1 == 2
