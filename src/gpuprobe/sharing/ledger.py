"""The machine's leases and waiters: one file per entry, named `<ticket>.<version>.lease`.

Files are never changed, only replaced by a higher version. There is no lock on the folder, which a stopped
process could keep from everyone: `admission` writes first and then looks for rivals.
"""

import atexit
import functools
import os
import re
import time
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from gpuprobe import _process
from gpuprobe._guard import warn
from gpuprobe.sharing import lease_files
from gpuprobe.sharing.entries import Entry, decode, encode
from gpuprobe.sharing.lineage import is_stopped, own_lineage

SILENCE = 5.0
"""A waiter that gives no sign of life for this many seconds counts as stopped."""

_NAME = re.compile(r"(?P<ticket>[0-9a-f]{16})\.(?P<version>\d{1,12})\.lease", re.ASCII)
_MAX_LABEL = 200
_LISTINGS = 5
_published: set["Ticket"] = set()


def new_entry(kind: str, label: str = "") -> Entry:
    """An entry of this process, asked for now and with no GPUs yet."""
    pid = os.getpid()
    name = _process.name(pid) or "process"
    return Entry(kind, (), own_lineage(), pid, name, label=label[:_MAX_LABEL], since=time.time())


class Ticket:
    """This process's place in the ledger. It lasts until `withdraw` or the end of the process."""

    def __init__(self) -> None:
        self.id = os.urandom(8).hex()
        self.entry: Entry | None = None
        self.file: int | None = None
        """The descriptor whose lock keeps the entry alive."""
        self._path = ""
        self._version = 0

    def publish(self, entry: Entry) -> None:
        """Put `entry` in place of the previous one. If the folder is unusable, warn once and go on."""
        if entry == self.entry and self._touch():
            return
        try:
            path, file = lease_files.write(self._next_path, encode(entry))
        except OSError as error:
            _warn_once(lease_files.folder(), error.strerror)
            self.withdraw()
        else:
            self.withdraw()
            self._path, self.file = path, file
            _published.add(self)
        self.entry = entry

    def withdraw(self) -> None:
        """Take the entry out of the ledger, if there is one."""
        file, self.file, self.entry = self.file, None, None
        _published.discard(self)
        if file is not None:
            lease_files.remove(self._path, file)

    def _next_path(self) -> str:
        self._version += 1
        return f"{lease_files.folder()}/{self.id}.{self._version}.lease"

    def _touch(self) -> bool:
        """Give a sign of life. False if someone has removed the file."""
        try:
            if self.file is not None:
                os.utime(self._path)
        except OSError:
            return False
        return True


@functools.cache
def _warn_once(home: str, cause: str | None) -> None:
    warn(
        f"going on without a lease, since {home} cannot be used ({cause}); "
        "set GPUPROBE_LEASE_DIR to a folder that every user can write to"
    )


class _EntryFile(NamedTuple):
    """One version of a ticket's entry."""

    version: int
    path: str
    entry: Entry


@functools.lru_cache(maxsize=1024)
def _parse(data: bytes, uid: int) -> Entry | None:
    entry = decode(data)
    return None if entry is None else replace(entry, uid=uid)


def _load(path: str) -> Entry | None:
    file = lease_files.read_live(path)
    if file is None:
        return None
    entry = _parse(file.data, file.uid)
    if entry is None or not entry.waiting:
        return entry
    silent = time.time() - file.modified > SILENCE
    if silent or is_stopped(entry.pid, entry.owner):
        return replace(entry, stopped=True)
    return entry


def _collect(home: str, names: set[str], skip: Ticket | None, newest: dict[str, _EntryFile]) -> bool:
    """Add the files with these `names` to `newest`, by ticket. False if one of them gave no entry."""
    complete = True
    for name in filter(None, map(_NAME.fullmatch, names)):
        ticket, version, path = name["ticket"], int(name["version"]), f"{home}/{name.string}"
        if skip and ticket == skip.id:
            continue
        entry = _load(path)
        if entry is None:
            complete = False
        elif ticket not in newest or version > newest[ticket].version:
            newest[ticket] = _EntryFile(version, path, entry)
    return complete


def read(skip: Ticket | None = None) -> dict[str, Entry]:
    """The live entries by path, oldest first."""
    home = lease_files.folder()
    seen: set[str] = set()
    newest: dict[str, _EntryFile] = {}
    for _ in range(_LISTINGS):  # a file that went between listing and opening may have a successor
        try:
            names = set(os.listdir(home)) - seen
        except OSError:
            break
        seen |= names
        if _collect(home, names, skip, newest):
            break
    return {file.path: file.entry for file in sorted(newest.values(), key=lambda file: file.entry.since)}


def leases() -> list[Entry]:
    """The leases on this machine, oldest first."""
    return [entry for entry in read().values() if not entry.waiting and entry.kind != "context"]


def queue() -> list[Entry]:
    """The requests that wait, in order of arrival."""
    return [entry for entry in read().values() if entry.waiting]


@atexit.register
def _withdraw_all() -> None:
    for ticket in list(_published):
        ticket.withdraw()


def _disown() -> None:
    """A forked child closes its copies, or they would keep its parent's leases alive."""
    while _published:
        ticket = _published.pop()
        file, ticket.file = ticket.file, None
        if file is not None:
            with suppress(OSError):
                os.close(file)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown)
