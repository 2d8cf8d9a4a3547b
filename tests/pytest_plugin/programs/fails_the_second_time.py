"""Leaking tests that pass only on their first run."""

import unittest

from suite_tools import KEPT, allocate


def test_once_only(record_property):
    record_property("run", len(KEPT))
    KEPT.append(allocate("64MiB"))
    assert len(KEPT) == 1


class TestCase(unittest.TestCase):
    def test_subtest(self):
        KEPT.append(allocate("64MiB"))
        with self.subTest():
            assert len(KEPT) == 3
