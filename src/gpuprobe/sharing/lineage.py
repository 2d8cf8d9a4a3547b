"""Who descends from whom.

A process's key holds its PID namespace and start time, so neither another container nor a reused PID can
pass for it.
"""

import functools
import os

from gpuprobe import _process

OWNERS = "GPUPROBE_LEASE_OWNERS"
"""Names the keys of adoptive ancestors, so that a job stays inside its lease if its launcher is killed."""

Lineage = tuple[str, ...]


@functools.cache
def _namespace(own_pid: int) -> int:
    try:
        return os.stat("/proc/self/ns/pid").st_ino
    except OSError:
        return 0


def _key(pid: int, stat: list[bytes]) -> str:
    return f"{_namespace(os.getpid())}:{pid}:{int(stat[19]) if stat else 0}"


def key_of(pid: int) -> str:
    return _key(pid, _process.stat(pid))


def lineage_of(pid: int, known: dict[int, Lineage]) -> Lineage:
    """The keys of a process and its ancestors, or none if we cannot see it. `known` saves repeated reads."""
    if pid not in known:
        known[pid] = ()
        if stat := _process.stat(pid):
            known[pid] = (_key(pid, stat), *lineage_of(int(stat[1]), known))
    return known[pid]


@functools.cache
def _ancestry(own_pid: int) -> dict[int, Lineage]:
    known: dict[int, Lineage] = {}
    known[own_pid] = lineage_of(own_pid, known) or (key_of(own_pid),)
    return known


def ancestry() -> dict[int, Lineage]:
    """The lineages of this process and of its ancestors, by PID."""
    return dict(_ancestry(os.getpid()))


def own_lineage() -> Lineage:
    pid = os.getpid()
    return (*_ancestry(pid)[pid], *os.environ.get(OWNERS, "").split())


def is_stopped(pid: int, key: str) -> bool:
    stat = _process.stat(pid)
    return bool(stat) and stat[0] in (b"T", b"t") and _key(pid, stat) == key
