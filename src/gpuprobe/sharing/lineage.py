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
"""The keys of a process and of its ancestors, nearest first."""


@functools.cache
def _namespace(own_pid: int) -> int:
    """Cached by PID, since a forked child can be in another namespace."""
    return _process.pid_namespace()


def _key(process: _process.Identity) -> str:
    return f"{_namespace(os.getpid())}:{process.pid}:{process.start}"


def key_of(pid: int) -> str:
    """The name of a process in the ledger. One that cannot be seen gets a start of 0."""
    return _key(_process.identity(pid) or _process.Identity(pid, 0))


def lineage_of(pid: int, known: dict[int, Lineage]) -> Lineage:
    """Empty if the process cannot be seen. It adds to `known`, by PID, which saves repeated reads."""
    if pid in known:
        return known[pid]
    unknown = []
    lineage: Lineage = ()
    for process in _process.ancestry(pid):
        if process.pid in known:
            lineage = known[process.pid]
            break
        unknown.append(process)
    for process in reversed(unknown):
        lineage = (_key(process), *lineage)
        known[process.pid] = lineage
    return lineage


@functools.cache
def _known_lineages(own_pid: int) -> dict[int, Lineage]:
    known: dict[int, Lineage] = {}
    known[own_pid] = lineage_of(own_pid, known) or (key_of(own_pid),)
    return known


def known_lineages() -> dict[int, Lineage]:
    """The lineages of this process and of its ancestors, by PID, as a start for `lineage_of`."""
    return dict(_known_lineages(os.getpid()))


def own_lineage() -> Lineage:
    """This process's lineage, with its adoptive ancestors last."""
    pid = os.getpid()
    return (*_known_lineages(pid)[pid], *os.environ.get(OWNERS, "").split())


def is_stopped(pid: int, key: str) -> bool:
    """Whether the process with this key is stopped. In another container its PID names someone else."""
    return _process.is_stopped(pid) and key_of(pid) == key
