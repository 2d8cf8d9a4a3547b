"""A doctest that leaks."""

from suite_tools import KEPT, allocate  # noqa: F401 (the doctest uses them)


def documented():
    """
    >>> KEPT.append(allocate("64MiB"))
    """
