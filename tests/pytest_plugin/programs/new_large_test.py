"""A test that no baseline has."""

from suite_tools import use


def test_new():
    use("4GiB")
