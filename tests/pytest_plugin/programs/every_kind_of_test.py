"""A doctest, a flaky test, a skip, an error and subtests."""

import unittest

import pytest

from suite_tools import KEPT, use


def documented():
    """
    >>> use("20MiB")
    """


@pytest.mark.flaky(reruns=2)
def test_flaky():
    KEPT.append(1)
    use(f"{10 * len(KEPT)}MiB")
    assert len(KEPT) == 3


@pytest.mark.skip
def test_skipped():
    pass


def test_error(missing):
    pass


class TestCase(unittest.TestCase):
    def test_subtests(self):
        for size in ("40MiB", "60MiB"):
            with self.subTest(size):
                use(size)
