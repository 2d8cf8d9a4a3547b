"""Tests whose sizes grow with SCALE, and which share a cache."""

import functools
import os

from suite_tools import allocate, use


@functools.cache
def workspace():
    return allocate("100MiB")


SCALE = float(os.environ.get("SCALE", 1))


def test_large():
    workspace()
    use(int(SCALE * 2**30))


def test_small():
    workspace()
    use(int(SCALE * 20 * 2**20))


def test_idle():
    pass
