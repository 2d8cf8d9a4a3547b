"""Two tests of known size."""

from suite_tools import use


def test_large():
    use("1GiB")


def test_small():
    use("100MiB")
