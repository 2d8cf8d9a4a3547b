"""The files of the lease folder. Each counts for as long as its owner keeps it `flock`ed."""

import os
import stat
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

DEFAULT_FOLDER = "/tmp/gpuprobe-leases"

_MAX_BYTES = 65536
_TRIES = 10
_FOLDER_SETUP = 0.5
"""Seconds that another user may take between making the folder and opening it to all."""


class LiveFile(NamedTuple):
    """What a locked file holds, whose it is, and when it was last touched."""

    data: bytes
    uid: int
    modified: float


def folder() -> str:
    """Where this machine's leases are kept."""
    chosen = os.environ.get("GPUPROBE_LEASE_DIR", "").strip()
    return os.path.abspath(os.path.expanduser(chosen)) if chosen else DEFAULT_FOLDER


def _lock(file: int, *, shared: bool) -> bool:
    import fcntl  # absent on Windows, where this package must still import

    mode = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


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
    """Whether the file's owner still keeps it locked."""
    file = _open_live(path)
    if file is None:
        return False
    os.close(file)
    return True


def read_live(path: str) -> LiveFile | None:
    """None unless it is a plain file that its owner keeps locked."""
    file = _open_live(path)
    if file is None:
        return None
    try:
        info = os.fstat(file)
        if not stat.S_ISREG(info.st_mode):
            return None
        return LiveFile(os.read(file, _MAX_BYTES), info.st_uid, info.st_mtime)
    finally:
        os.close(file)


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


def _write_locked(path: str, data: bytes) -> int:
    file = _create(path)
    try:
        # Until it is locked the file looks dead, and a reader may sweep it away.
        if not _lock(file, shared=False) or not os.fstat(file).st_nlink:
            raise BlockingIOError(0, "its files keep vanishing")
        if os.write(file, data) < len(data):
            raise OSError(0, "the disk is full")
    except BaseException:
        remove(path, file)
        raise
    return file


def _was_just_made(home: str) -> bool:
    try:
        return time.time() - os.stat(home).st_ctime < _FOLDER_SETUP
    except OSError:
        return False


def write(new_path: Callable[[], str], data: bytes) -> tuple[str, int]:
    """Make a locked file, and return its path and descriptor, or raise OSError. Each try takes a new path."""
    for _ in range(_TRIES - 1):
        path = new_path()
        try:
            return path, _write_locked(path, data)
        except BlockingIOError:
            continue
        except PermissionError:
            if not _was_just_made(os.path.dirname(path)):
                raise
            time.sleep(_FOLDER_SETUP / _TRIES)
    path = new_path()
    return path, _write_locked(path, data)


def remove(path: str, file: int) -> None:
    """Undo `write`."""
    with suppress(OSError):
        os.unlink(path)
    with suppress(OSError):
        os.close(file)
