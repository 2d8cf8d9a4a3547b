"""The lease folder: one file per entry, which counts for as long as its owner keeps it `flock`ed.

Files are never changed, only replaced by a higher version. There is no lock on the folder, which a stopped
process could keep from everyone: `admission` writes first and then looks for rivals.
"""

import atexit
import functools
import json
import logging
import os
import re
import stat
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from gpuprobe import driver
from gpuprobe.sharing.entries import Entry
from gpuprobe.sharing.lineage import is_stopped, own_lineage

DEFAULT_FOLDER = "/tmp/gpuprobe-leases"
SILENCE = 5.0
"""A waiter that gives no sign of life for this many seconds counts as stopped."""

_NAME = re.compile(r"([0-9a-f]{16})\.(\d{1,12})\.lease", re.ASCII)
_MAX_BYTES = 65536
_MAX_LABEL = 200
_TRIES = 5
_TYPES = {name: type(value) for name, value in vars(Entry("", (), (), size=0)).items()}
_tickets: set["Ticket"] = set()


def folder() -> str:
    chosen = os.environ.get("GPUPROBE_LEASE_DIR", "").strip()
    return os.path.abspath(os.path.expanduser(chosen)) if chosen else DEFAULT_FOLDER


def new_entry(kind: str, label: str = "") -> Entry:
    """An entry of this process, asked for now and with no cards yet."""
    pid = os.getpid()
    name = driver.process_name(pid) or "process"
    return Entry(kind, (), own_lineage(), pid, name, label=label[:_MAX_LABEL], since=time.time())


def _lock(file: int, *, shared: bool) -> bool:
    import fcntl  # absent on Windows, where this package must still import

    try:
        fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@functools.lru_cache(maxsize=1024)
def _parse(data: bytes, uid: int) -> Entry | None:
    """None for anything but a sound entry: any user can write to the folder."""
    try:
        fields = {name: value for name, value in json.loads(data).items() if name in _TYPES}
        for name in ("cards", "lineage", "pool"):
            fields[name] = tuple(fields.get(name, ()))
        entry = replace(Entry(**fields), uid=uid)
        numbers = [entry.size or 0, entry.held, entry.count, *entry.own.values(), *entry.base.values()]
        sound = (
            all(
                type(value) is _TYPES[name] or (name, value) == ("size", None)
                for name, value in fields.items()
            )
            and all(type(text) is str for text in (entry.owner, *entry.cards, *entry.lineage, *entry.pool))
            and all(type(number) is int and 0 <= number < 2**63 for number in numbers)
            and 0 <= entry.since < 2**33
        )
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        return None
    return entry if sound else None


def _open_live(path: str) -> int | None:
    """The file, open, if its owner lives. The file of a dead owner is removed, if we may."""
    try:
        file = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError:
        return None
    with suppress(OSError):
        if not _lock(file, shared=True):
            return file
        os.unlink(path)
    os.close(file)
    return None


def is_live(path: str) -> bool:
    file = _open_live(path)
    if file is not None:
        os.close(file)
    return file is not None


def _load(path: str) -> Entry | None:
    if (file := _open_live(path)) is None:
        return None
    try:
        info = os.fstat(file)
        entry = _parse(os.read(file, _MAX_BYTES), info.st_uid) if stat.S_ISREG(info.st_mode) else None
    finally:
        os.close(file)
    if (
        entry
        and entry.waiting
        and (time.time() - info.st_mtime > SILENCE or is_stopped(entry.pid, entry.owner))
    ):
        return replace(entry, stopped=True)
    return entry


def read(skip: "Ticket | None" = None) -> dict[str, Entry]:
    """The live entries by path, oldest first."""
    home = folder()
    seen: set[str] = set()
    newest: dict[str, tuple[int, str, Entry]] = {}
    for _ in range(_TRIES):  # a file that went between listing and opening may have a successor
        try:
            names = set(os.listdir(home)) - seen
        except OSError:
            break
        seen |= names
        complete = True
        for match in filter(None, map(_NAME.fullmatch, names)):
            if skip and match[1] == skip.id:
                continue
            path, version = f"{home}/{match[0]}", int(match[2])
            if (entry := _load(path)) is None:
                complete = False
            elif match[1] not in newest or version > newest[match[1]][0]:
                newest[match[1]] = version, path, entry
        if complete:
            break
    return {path: entry for _, path, entry in sorted(newest.values(), key=lambda found: found[2].since)}


def leases() -> list[Entry]:
    """The leases on this machine, oldest first."""
    return [entry for entry in read().values() if not entry.waiting and entry.kind != "context"]


def queue() -> list[Entry]:
    """The requests that wait, in order of arrival."""
    return [entry for entry in read().values() if entry.waiting]


def _create(path: str) -> int:
    """Modes are set outright, since the first user's umask must not shut the second out."""
    home = os.path.dirname(path)
    if home == DEFAULT_FOLDER and os.path.islink(home):
        raise OSError(0, "it is a link")
    if not os.path.exists(home):
        with suppress(FileExistsError):
            os.makedirs(home)
            os.chmod(home, 0o1777)
    file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644)
    with suppress(OSError):  # some file systems have no modes
        os.fchmod(file, 0o644)
    return file


@functools.cache
def _warn(home: str, cause: str | None) -> None:
    logging.getLogger("gpuprobe").warning(
        "gpuprobe: going on without a lease, since %s cannot be used (%s); "
        "set GPUPROBE_LEASE_DIR to a folder that every user can write to",
        home,
        cause,
    )


class Ticket:
    """This process's place in the ledger. It lasts until `withdraw` or the end of the process."""

    def __init__(self) -> None:
        self.id = os.urandom(8).hex()
        self.entry: Entry | None = None
        self.file: int | None = None
        self._path, self._version = "", 0

    def _write(self, home: str, fields: Mapping[str, object]) -> tuple[str, int]:
        self._version += 1
        path = f"{home}/{self.id}.{self._version}.lease"
        file, data = _create(path), json.dumps(fields).encode()
        try:
            # Until it is locked the file looks dead, and a reader may sweep it away.
            if not _lock(file, shared=False) or not os.fstat(file).st_nlink:
                raise BlockingIOError(0, "its files keep vanishing")
            if os.write(file, data) < len(data):
                raise OSError(0, "the disk is full")
        except BaseException:
            _remove(path, file)
            raise
        return path, file

    def publish(self, entry: Entry) -> None:
        """Put `entry` in place of the previous one. If the folder is unusable, warn once and go on."""
        if entry == self.entry:
            with suppress(OSError):  # someone may have removed the file
                if self.file is not None:
                    os.utime(self._path)
                return
        home = folder()
        for tries_left in reversed(range(2 * _TRIES)):
            try:
                path, file = self._write(home, vars(entry))
            except OSError as error:
                if tries_left and isinstance(error, BlockingIOError):
                    continue
                if tries_left and isinstance(error, PermissionError) and _just_made(home):
                    time.sleep(0.05)
                    continue
                _warn(home, error.strerror)
                self.withdraw()
            else:
                self.withdraw()
                self._path, self.file = path, file
                _tickets.add(self)
            break
        self.entry = entry

    def withdraw(self) -> None:
        file, self.file, self.entry = self.file, None, None
        _tickets.discard(self)
        if file is not None:
            _remove(self._path, file)


def _just_made(home: str) -> bool:
    """Whether another user may be between making the folder and opening it to all."""
    try:
        return time.time() - os.stat(home).st_ctime < 0.5
    except OSError:
        return False


def _remove(path: str, file: int) -> None:
    with suppress(OSError):
        os.unlink(path)
    with suppress(OSError):
        os.close(file)


@atexit.register
def _withdraw_all() -> None:
    for ticket in list(_tickets):
        ticket.withdraw()


def _disown() -> None:
    """A forked child closes its copies, or they would keep its parent's leases alive."""
    while _tickets:
        ticket = _tickets.pop()
        file, ticket.file = ticket.file, None
        if file is not None:
            with suppress(OSError):
                os.close(file)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown)
