"""Two workers each take most of the GPU at the same moment. A later run finds it free."""

import os

import pytest

from suite_tools import allocate, tell, use, wait_for


def collide():
    if os.environ["PYTEST_XDIST_WORKER"] == "gw0":
        with allocate("16GiB"):
            tell("taken")
            wait_for("tried")
        return
    wait_for("taken")
    try:
        use("16GiB")
    finally:
        tell("tried")


@pytest.fixture(scope="module")
def model():
    collide()


@pytest.mark.parametrize("number", range(2))
def test_in_the_call(number):
    collide()


@pytest.mark.parametrize("number", range(2))
def test_in_a_fixture(model, number):
    pass
