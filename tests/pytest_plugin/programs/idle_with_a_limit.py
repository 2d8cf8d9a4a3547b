"""A test with a limit, which never uses a GPU."""

import pytest


@pytest.mark.gpu_limit("1GiB")
def test_it():
    pass
