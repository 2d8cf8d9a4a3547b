import pytest

from suite_tools import allocate, use


@pytest.fixture(scope="module")
def model():
    with allocate("2GiB"):
        yield


def test_model(model):
    use("200MiB")
