"""Raw driver calls of known size. Most functions give MiB added and MiB kept."""

import ctypes
import subprocess
import sys
import time

import gpuprobe
from gpuprobe.testing import allocate, busy
from program_tools import MIB


def measured(work):
    with gpuprobe.measure() as usage:
        _result = work()  # kept until the span has ended
    return usage.added / MIB, usage.kept / MIB


def raw_blocks():
    def spike(mib, wait):
        with allocate(mib * MIB):
            wait()

    return {
        "first": measured(lambda: spike(256, lambda: time.sleep(0.2))),
        "steady": measured(lambda: allocate("512MiB")),
        "brief": measured(lambda: spike(128, lambda: time.sleep(0.03))),
        "GIL held": measured(lambda: spike(64, lambda: ctypes.PyDLL(None).usleep(200_000))),
        "idle": measured(lambda: None),
    }


def children(*sizes):
    def child(mib):
        subprocess.run([sys.executable, "-m", "gpuwork", f"--mib={mib}", "--seconds=0.3"], check=True)
        time.sleep(0.5)  # the driver takes a moment to give a process's memory back

    return [measured(lambda mib=mib: child(mib)) for mib in sizes]


def kept_block(size):
    allocate(0)
    return measured(lambda: allocate(size))


def half_load():
    allocate(0)
    with gpuprobe.measure() as usage:
        busy(3, duty=0.5)
    return usage
