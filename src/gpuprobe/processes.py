"""Processes and their ancestors. /proc is read directly: psutil takes a millisecond for each chain."""

import os
import time
from collections.abc import Iterator
from typing import NamedTuple


class Identity(NamedTuple):
    """With its start, in clock ticks since boot, a reused PID cannot pass for the old one."""

    pid: int
    start: int

    def age(self) -> float:
        """Seconds."""
        return time.clock_gettime(time.CLOCK_BOOTTIME) - self.start / os.sysconf("SC_CLK_TCK")


def stat(pid: int) -> list[bytes]:
    """The fields of /proc/PID/stat from the state on; none if the process is gone or hidden."""
    try:
        with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
            return file.read(4096).rpartition(b")")[2].split()
    except OSError:
        return []


def line_of(pid: int) -> Iterator[Identity]:
    """A process and its ancestors, nearest first, as far as they can be seen."""
    while fields := stat(pid):
        yield Identity(pid, int(fields[19]))
        pid = int(fields[1])


def identity(pid: int) -> Identity | None:
    return next(line_of(pid), None)


def exists(pid: int) -> bool:
    """Also true of another user's process that /proc hides."""
    try:
        os.kill(pid, 0)
    except (ProcessLookupError, OverflowError):
        return False
    except PermissionError:
        pass
    return True
