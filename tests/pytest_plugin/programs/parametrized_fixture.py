"""A wider fixture with parameters, which asks for another while it is set up."""

import pytest

from suite_tools import allocate, use


@pytest.fixture(scope="session")
def base():
    return allocate("100MiB")


@pytest.fixture(scope="module", params=["1GiB", "2GiB"])
def model(request):
    request.getfixturevalue("base")
    with allocate(request.param):
        yield
    use("4GiB")


def test_it(model):
    use("10MiB")
