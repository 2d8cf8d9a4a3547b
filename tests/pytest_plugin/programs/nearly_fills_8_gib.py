"""A test that leaves room for few contexts on an 8 GiB GPU."""

from suite_tools import use


def test_it():
    use("6500MiB")
