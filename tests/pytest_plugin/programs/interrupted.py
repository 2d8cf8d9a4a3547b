"""Ctrl-C comes in the second test."""

from suite_tools import use


def test_before():
    use("100MiB")


def test_interrupts():
    raise KeyboardInterrupt
