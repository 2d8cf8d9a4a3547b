"""Leaves the file `ran`."""

from suite_tools import tell


def test_it():
    tell("ran")
