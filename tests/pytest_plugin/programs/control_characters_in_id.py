"""A test whose id could act on a terminal."""

import pytest

from suite_tools import use


@pytest.mark.parametrize("name", ["\x1b[2J[red]中"])
def test_large(name):
    use("20MiB")


def test_small():
    use("10MiB")
