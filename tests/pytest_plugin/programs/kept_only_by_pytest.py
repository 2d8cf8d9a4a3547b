"""Memory that only pytest or garbage keeps after each test."""

import logging
import unittest

import pytest

from suite_tools import allocate, use


def test_fails():
    _block = allocate("1GiB")
    try:
        raise KeyError
    except KeyError as error:
        raise ValueError from error


def test_next():
    use("100MiB")


@pytest.mark.xfail
def test_xfails():
    _block = allocate("500MiB")
    raise AssertionError


def test_cycle():
    cycle = [allocate("300MiB")]
    cycle.append(cycle)


def test_logs():
    logging.warning("%s", allocate("40MiB"))


class TestPlain:
    def test_attribute(self):
        self.block = allocate("60MiB")


class TestCase(unittest.TestCase):
    def test_fails(self):
        _block = allocate("70MiB")
        self.fail()
