import pytest

from suites import Suite


@pytest.fixture
def suite(machine, pytester):
    return Suite(pytester)
