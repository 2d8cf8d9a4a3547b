"""Tests that run more than once, and a fixture that has a namesake in namesake.py."""

import pytest

from suite_tools import KEPT, allocate, use

flaky_attempts, leaky_runs = [], []


@pytest.fixture(scope="module")
def model():
    with allocate("1GiB"):
        yield


def test_model(model):
    use("100MiB")


@pytest.mark.flaky(reruns=1)
def test_flaky():
    flaky_attempts.append(1)
    use("8GiB" if len(flaky_attempts) == 1 else "512MiB")
    assert len(flaky_attempts) == 2


def test_leaks():
    """It runs again to confirm the leak, and takes more then."""
    leaky_runs.append(1)
    KEPT.append(allocate("64MiB" if len(leaky_runs) == 1 else "128MiB"))
