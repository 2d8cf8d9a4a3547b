"""What the programs that measure or record themselves share."""

import subprocess
import sys
import time
from pathlib import Path

import psutil

from gpuprobe.testing import allocate

CHILD = Path(__file__).parent / "programs" / "child_with_a_block.py"


def spike(size, device=0):
    """Hold a block for long enough that it is sampled."""
    with allocate(size, device):
        time.sleep(0.3)


def child(size, *arguments):
    """A child process that has a block by the time this returns. See CHILD for the `arguments`."""
    command = [sys.executable, CHILD, size, *arguments]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    process.stdout.readline()
    return process


def samplers():
    """This process's living samplers."""
    children = psutil.Process().children()
    return [one for one in children if b".sampler" in Path(f"/proc/{one.pid}/cmdline").read_bytes()]
