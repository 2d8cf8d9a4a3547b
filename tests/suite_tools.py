"""What the test modules that `Suite` runs share."""

import os
import time

from gpuprobe.measuring import inner_edge
from gpuprobe.testing import allocate, busy
from program_tools import GIB, MIB, wait_until

__all__ = ["GIB", "KEPT", "MIB", "allocate", "busy", "log", "tell", "use", "wait_for"]

KEPT = []
"""Whatever a test appends here outlives it."""


def use(size, seconds=0.05, device=0):
    """Hold a block for a moment."""
    with allocate(size, device):
        inner_edge()  # so that a starved sampler cannot miss it
        time.sleep(seconds)


def log(line):
    """Add a line to what `Suite.log` returns."""
    with open("log.txt", "a") as file:
        print(line, file=file)


def wait_for(name):
    """Wait until another process has called `tell(name)`."""
    wait_until(lambda: os.path.exists(name), seconds=60)


def tell(name):
    open(name, "w").close()
