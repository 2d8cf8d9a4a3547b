"""Each test logs its worker and number."""

import os

import pytest

from suite_tools import log, use


@pytest.mark.parametrize("number", range(20))
def test_it(number):
    log(f"{os.environ.get('PYTEST_XDIST_WORKER')} {number}")
    use("100MiB", 1.5 if number == 19 else 0)
