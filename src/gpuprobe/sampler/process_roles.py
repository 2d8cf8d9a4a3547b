"""Whose PID is whose."""

import functools
import mmap
import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

from gpuprobe import _process, driver

Role = Literal["own", "child", "guessed", "unmatched", "other"]
"""`unmatched` is a PID that does not exist here, as in a container that is shown the host's PIDs. It is
`guessed` to be a child if it appears while we have children that use CUDA."""

_mappings: list[mmap.mmap] = []


@functools.cache
def family_mark(pid: int) -> str:
    """Mark the future descendants of this process, so that they are known for ours even as orphans.

    A program that is executed inherits the variable, and a fork the mapping. `os.environ` does not change.
    """
    mark = f"GPUPROBE_ANCESTOR_{pid}_{os.urandom(4).hex()}"
    os.putenv(mark, "1")
    import tempfile  # conda's Python has no `os.memfd_create`; and the sampler should not pay for this import

    with suppress(OSError), tempfile.NamedTemporaryFile(prefix=mark) as file:
        file.truncate(1)
        _mappings.append(mmap.mmap(file.fileno(), 1))
    return mark


def descendants(pid: int) -> Iterator[int]:
    """Reads only this tree, where psutil would read every process of the machine."""
    with suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            for child in map(int, _read(pid, f"task/{thread}/children").split()):
                yield child
                yield from descendants(child)


def _read(pid: int, name: str) -> bytes:
    try:
        return Path(f"/proc/{pid}/{name}").read_bytes()
    except OSError:
        return b""


def _may_be_on_a_card(pid: int) -> bool:
    """False for a process that has not loaded the driver: it only shares a number with the host's."""
    maps = _read(pid, "maps")
    return not maps or b"libcuda" in maps or b"nvidia" in maps


class Family:
    """A root process and its descendants. An `attached` root is not the caller, so it counts as a child."""

    def __init__(self, root: int, mark: str | None, attached: bool) -> None:
        self.attached, self._root, self._mark = attached, root, mark
        self.own: int | None = None if attached else root
        self.matched = False
        self.peers: Collection[int] = ()
        self._pids_are_local = driver.simulated()
        self._seen: set[_process.Identity] = set()
        self.roles: dict[int, Role] = {}

    def _members(self) -> list[int]:
        peers = {pid for peer in self.peers for pid in (peer, *descendants(peer))}
        members = [pid for pid in descendants(self._root) if pid != os.getpid() and pid not in peers]
        return [self._root, *members] if self.attached else members

    def has_children(self) -> bool:
        return bool(self._members()) or any(_process.identity(seen.pid) == seen for seen in self._seen)

    def set_peers(self, peers: Collection[int]) -> None:
        self.peers = peers
        self.roles = {pid: role for pid, role in self.roles.items() if role not in ("child", "other")}

    def look_around(self) -> None:
        """Remember today's descendants, for one that is orphaned later and carries no mark."""
        members = set(self._members())
        now = filter(None, map(_process.identity, members | {seen.pid for seen in self._seen}))
        self._seen = {process for process in now if process.pid in members or process in self._seen}

    def role(self, pid: int) -> Role:
        if pid not in self.roles:
            self.roles[pid] = self._decide(pid)
        return self.roles[pid]

    def is_probe(self, pid: int) -> bool:
        """Whether it is any sampler's short-lived process for learning a context's size."""
        return pid not in self.roles and driver.process_name(pid) == driver.context_size.PROBE_NAME

    def _decide(self, pid: int) -> Role:
        if pid == self.own:
            self._pids_are_local = not self.matched
            return "own"
        if not self.matched and _process.exists(pid) and (self._pids_are_local or _may_be_on_a_card(pid)):
            if not self._descends(pid):
                return "other"
            self._pids_are_local = True
            return "child"
        if self._pids_are_local:
            return "other"
        uses_cuda = any(b"libcuda.so" in _read(member, "maps") for member in self._members())
        return "guessed" if uses_cuda else "unmatched"

    def _descends(self, pid: int) -> bool:
        line = list(_process.ancestry(pid))
        for process in line:
            if process.pid in self.peers:
                return False
            if process.pid == self._root:
                return True
        return any(process in self._seen for process in line) or any(
            self._mark and self._mark.encode() in _read(pid, name) for name in ("environ", "maps")
        )

    def match(self, pid: int) -> None:
        """The driver lists the root under `pid`."""
        self.own, self.matched = pid, True
        self.roles = {other: role for other, role in self.roles.items() if role in ("guessed", "unmatched")}
        self.roles[pid] = "own"

    def keep_only(self, pids: Collection[int]) -> None:
        """Forget processes that have left the cards, since their PIDs may be used again."""
        self.roles = {pid: role for pid, role in self.roles.items() if pid in pids}
