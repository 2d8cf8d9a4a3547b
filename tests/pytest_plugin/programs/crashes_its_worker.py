"""The first test ends its process."""

import os

from suite_tools import use


def test_crash():
    use("700MiB")
    os._exit(1)


def test_after():
    use("10MiB")
