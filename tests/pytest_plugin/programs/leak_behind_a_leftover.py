"""A test leaks less than it frees of an earlier one."""

from suite_tools import KEPT, allocate

LAST = []


def test_leaves():
    LAST[:] = [allocate("1GiB")]


def test_leaks():
    LAST.clear()
    KEPT.append(allocate("64MiB"))
