"""Whose PID is whose."""

import functools
import mmap
import os
from collections.abc import Collection
from contextlib import suppress

from gpuprobe import _process, driver
from gpuprobe.recording.records import CHILD_ROLES, Role

_mappings: list[mmap.mmap] = []


@functools.cache
def mark_descendants(pid: int) -> str:
    """Mark the future descendants of this process, so that they are known for its own even as orphans.

    A program that is executed inherits the variable, and a fork the mapping. `os.environ` does not change.
    """
    mark = f"GPUPROBE_ANCESTOR_{pid}_{os.urandom(4).hex()}"
    os.putenv(mark, "1")
    import tempfile  # conda's Python has no `os.memfd_create`; and the sampler should not pay for this import

    with suppress(OSError), tempfile.NamedTemporaryFile(prefix=mark) as file:
        file.truncate(1)
        _mappings.append(mmap.mmap(file.fileno(), 1))
    return mark


class ProcessRoles:
    """Tells the job, which is a root process and its descendants, from its neighbours."""

    def __init__(self, root: int, mark: str | None, attached: bool) -> None:
        """An `attached` root is not the process that asks for readings, so it counts as a child."""
        self.attached, self._root, self._mark = attached, root, mark
        self.own: int | None = None if attached else root
        """The PID under which the driver lists the process that asks."""
        self.matched = False
        self.peers: Collection[int] = ()
        """Children that record themselves, and are not the job's."""
        self.known: dict[int, Role] = {}
        self._pids_are_local = driver.simulated()
        self._seen: set[_process.Identity] = set()

    def role(self, pid: int) -> Role:
        """Whose a process in the driver's list is."""
        if pid not in self.known:
            self.known[pid] = self._decide(pid)
        return self.known[pid]

    def is_child(self, pid: int) -> bool:
        """Whether it is, or is taken for, a descendant."""
        return self.role(pid) in CHILD_ROLES

    def is_probe(self, pid: int) -> bool:
        """Whether it is any sampler's short-lived process for learning a context's size."""
        return pid not in self.known and _process.name(pid) == driver.context_size.PROBE_NAME

    def has_children(self) -> bool:
        """Whether any descendant lives, on a GPU or not."""
        return bool(self._children()) or any(_process.identity(seen.pid) == seen for seen in self._seen)

    def set_peers(self, peers: Collection[int]) -> None:
        """Decide anew which local processes are the job's."""
        self.peers = peers
        self.known = {pid: role for pid, role in self.known.items() if role not in ("child", "other")}

    def match(self, pid: int) -> None:
        """Take note that the driver lists the root under `pid`."""
        self.own, self.matched = pid, True
        self.known = {other: role for other, role in self.known.items() if role in ("guessed", "unmatched")}
        self.known[pid] = "own"

    def keep_only(self, pids: Collection[int]) -> None:
        """Forget processes that have left the GPUs, since their PIDs may be used again."""
        self.known = {pid: role for pid, role in self.known.items() if pid in pids}

    def look_around(self) -> None:
        """Remember today's descendants, for one that is orphaned later and carries no mark."""
        children = filter(None, map(_process.identity, self._children()))
        still_alive = (seen for seen in self._seen if _process.identity(seen.pid) == seen)
        self._seen = {*children, *still_alive}

    def _children(self) -> list[int]:
        left_out = {os.getpid(), *self.peers}
        for peer in self.peers:
            left_out.update(_process.descendants(peer))
        children = [pid for pid in _process.descendants(self._root) if pid not in left_out]
        return [self._root, *children] if self.attached else children

    def _decide(self, pid: int) -> Role:
        if pid == self.own:
            self._pids_are_local = not self.matched
            return "own"
        if self._is_local(pid):
            if not self._descends(pid):
                return "other"
            self._pids_are_local = True
            return "child"
        if self._pids_are_local:
            return "other"
        uses_cuda = any(map(driver.uses_cuda, self._children()))
        return "guessed" if uses_cuda else "unmatched"

    def _is_local(self, pid: int) -> bool:
        """A process that has not loaded the driver only shares a number with one of the host's."""
        if self.matched or not _process.exists(pid):
            return False
        return self._pids_are_local or driver.is_loaded_in(pid)

    def _descends(self, pid: int) -> bool:
        ancestry = list(_process.ancestry(pid))
        for process in ancestry:
            if process.pid in self.peers:
                return False
            if process.pid == self._root:
                return True
        return not self._seen.isdisjoint(ancestry) or self._carries_the_mark(pid)

    def _carries_the_mark(self, pid: int) -> bool:
        if self._mark is None:
            return False
        mark = self._mark.encode()
        return mark in _process.environment(pid) or mark in _process.mappings(pid)
