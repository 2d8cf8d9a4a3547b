"""A test whose size depends on the package that it is copied into."""

from suite_tools import use


def test_it():
    use({"first": "10MiB", "second": "20MiB"}[__package__])
