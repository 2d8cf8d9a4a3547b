"""Facts about processes. Every read of /proc is here.

It is read directly, since psutil takes a millisecond for a chain of parents, and reads every process of the
machine to find one's children.
"""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

_STATE, _PARENT, _START = 0, 1, 19
"""Positions in `_stat`."""
_ENDED = (b"Z", b"X")
_STOPPED = (b"T", b"t")


class Identity(NamedTuple):
    """One process. With its start, in clock ticks since boot, a reused PID cannot pass for the old one."""

    pid: int
    start: int

    def age(self) -> float:
        """Seconds since it started."""
        return time.clock_gettime(time.CLOCK_BOOTTIME) - self.start / os.sysconf("SC_CLK_TCK")


def _read(pid: int, name: str) -> bytes:
    """Nothing if the process is gone or hidden."""
    try:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
            return file.readall()
    except OSError:
        return b""


def _stat(pid: int) -> list[bytes]:
    """The fields of /proc/PID/stat from the state on."""
    return _read(pid, "stat").rpartition(b")")[2].split()


def ancestry(pid: int) -> Iterator[Identity]:
    """A process and its ancestors, nearest first, as far as they can be seen."""
    while fields := _stat(pid):
        yield Identity(pid, int(fields[_START]))
        pid = int(fields[_PARENT])


def descendants(pid: int) -> Iterator[int]:
    """The PIDs of a process's children, and of theirs."""
    with suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            for child in map(int, _read(pid, f"task/{thread}/children").split()):
                yield child
                yield from descendants(child)


def identity(pid: int) -> Identity | None:
    """None if the process is gone or hidden."""
    return next(ancestry(pid), None)


def is_running(process: Identity) -> bool:
    """Whether this very process has yet to end. One that only waits to be reaped has ended."""
    fields = _stat(process.pid)
    return bool(fields) and int(fields[_START]) == process.start and fields[_STATE] not in _ENDED


def is_stopped(pid: int) -> bool:
    """Whether a signal or a debugger has stopped a process."""
    fields = _stat(pid)
    return bool(fields) and fields[_STATE] in _STOPPED


def user_id(pid: int) -> int | None:
    """The user as whom a process runs, or None if it is gone or hidden."""
    try:
        return os.stat(f"/proc/{pid}").st_uid
    except OSError:
        return None


def pid_namespace() -> int:
    """A number that tells this process's PIDs from another container's, or 0 if that is unknown."""
    try:
        return os.stat("/proc/self/ns/pid").st_ino
    except OSError:
        return 0


def exists(pid: int) -> bool:
    """Whether there is such a process, even another user's that /proc hides."""
    try:
        os.kill(pid, 0)
    except (ProcessLookupError, OverflowError):
        return False
    except PermissionError:
        pass
    return True


def name(pid: int) -> str | None:
    """The kernel's short name, which unlike a command line holds no arguments."""
    return _read(pid, "comm").decode(errors="replace").rstrip("\n") or None


def rename(new_name: str) -> None:
    """Give this process another short name, of at most 15 characters."""
    with open("/proc/self/comm", "w") as file:
        file.write(new_name)


def mappings(pid: int) -> bytes:
    """The list of the files that a process has mapped, its libraries among them."""
    return _read(pid, "maps")


def environment(pid: int) -> bytes:
    """The variables with which a process was started."""
    return _read(pid, "environ")


def path_of(descriptor: int) -> str:
    """A path by which other processes can open one of this process's files, even one with no name."""
    return f"/proc/{os.getpid()}/fd/{descriptor}"
