"""A doctest that leaks."""


def documented():
    """
    >>> KEPT.append(allocate("64MiB"))
    """
