"""Creates recordings and appends to them."""

import os
import stat
import sys
import tempfile
import weakref
from contextlib import ExitStack, suppress

from msgspec import structs

from gpuprobe import _json, _process, driver
from gpuprobe._time import now, wall_clock
from gpuprobe.accounting.edges import Edge
from gpuprobe.errors import RecordingError
from gpuprobe.recording.lines import Lines
from gpuprobe.recording.records import FORMAT, Facts, Header, NoteRecord, Record

StrPath = str | os.PathLike[str]


def line_of(record: Record) -> bytes:
    """A record as it stands in the file."""
    if isinstance(record, Edge) and record.allocators:
        record = structs.replace(
            record, allocators={uuid: each.brief() for uuid, each in record.allocators.items()}
        )
    return _json.encode(record) + b"\n"


class Sink:
    """An open recording that other processes append to as well. A line goes in whole or not at all."""

    def __init__(self, descriptor: int) -> None:
        self.file = open(descriptor, "ab", buffering=0)  # noqa: SIM115
        self.error: str | None = None
        """Why nothing more is written."""
        self.close = weakref.finalize(self, self.file.close)
        self.close.atexit = False

    def write(self, record: Record) -> None:
        """Append a record. A failure sets `error`, and raises nothing."""
        if self.error:
            return
        line = line_of(record)
        try:
            written = self.file.write(line) or 0
            if written < len(line):
                self.error = "No space left on device"
                self.file.truncate(self.file.tell() - written)
        except (OSError, ValueError) as error:
            self.error = self.error or getattr(error, "strerror", None) or str(error)


def _lock(descriptor: int, *, release: bool = False) -> None:
    """Mark a file as being recorded to. Raises BlockingIOError if it already is."""
    if sys.platform == "win32" or not stat.S_ISREG(os.fstat(descriptor).st_mode):
        return
    import fcntl

    try:
        fcntl.flock(descriptor, fcntl.LOCK_UN if release else fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise
    except OSError:  # some network file systems have no locks
        pass


def _open_locked(path: str, opened: ExitStack) -> int:
    # Without O_NONBLOCK, a named pipe that nobody reads would hold the job up for ever.
    flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_NONBLOCK", 0)
    descriptor = os.open(path, flags, 0o666)
    opened.callback(os.close, descriptor)
    _lock(descriptor)
    return descriptor


def _replace_recording(path: str, descriptor: int, opened: ExitStack) -> int:
    try:
        Lines(path)
    except RecordingError:
        raise RecordingError(
            f"{path} exists and is not a gpuprobe recording; choose another name, or remove it"
        ) from None
    try:
        os.unlink(os.path.realpath(path))  # whoever has the old one open keeps it whole
    except PermissionError:
        os.ftruncate(descriptor, 0)
        return descriptor
    return _open_locked(path, opened)


def _create(path: str) -> int:
    """A locked descriptor for a new, empty recording. It replaces a finished recording, and no other file."""
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    try:
        with ExitStack() as opened:
            descriptor = _open_locked(path, opened)
            if os.fstat(descriptor).st_size:
                descriptor = _replace_recording(path, descriptor, opened)
            return os.dup(descriptor)
    except BlockingIOError:
        raise RecordingError(
            f"{path} is being recorded to already; give each recorder, and each rank, a path of its own"
        ) from None


def _remove(path: str) -> None:
    with suppress(OSError):
        os.unlink(path)


class RecordingFile:
    """A recording that this process, and others on this machine, append to.

    With no path it is a temporary file with no name, which nothing can leave behind.
    """

    def __init__(self, path: StrPath | None = None, *, existing: bool = False) -> None:
        self.path = None if path is None else os.path.abspath(os.path.expanduser(path))
        try:
            descriptor, address = self._open(existing)
        except OSError as error:
            raise RecordingError(
                f"cannot write {self.path or 'a temporary file'}: {error.strerror}; choose another path"
            ) from None
        self.sink = Sink(descriptor)
        self.address = address
        """What other processes open, with `existing=True`, and what readers open."""
        if not existing:
            self.sink.write(Header(FORMAT, driver.simulated(), wall_clock(), now()))
            if self.sink.error:
                raise RecordingError(f"cannot write {self.address}: {self.sink.error}; choose another path")

    def _open(self, existing: bool) -> tuple[int, str]:
        if self.path is None:
            return self._temporary()
        if not existing:
            return _create(self.path), self.path
        Lines(self.path).header()  # a stale address may by now lead to any other file
        return os.open(self.path, os.O_WRONLY | os.O_APPEND), self.path

    def _temporary(self) -> tuple[int, str]:
        made, name = tempfile.mkstemp(prefix="gpuprobe-")
        os.close(made)
        descriptor = os.open(name, os.O_WRONLY | os.O_APPEND)
        address = _process.path_of(descriptor)
        if os.path.exists(address):
            os.unlink(name)
            return descriptor, address
        weakref.finalize(self, _remove, name)  # without /proc it needs its name
        return descriptor, name

    def note(self, kind: str, name: str, facts: Facts) -> None:
        """Store facts about the spans of one kind and name, such as a test's outcome."""
        self.sink.write(NoteRecord(kind, name, facts))

    def close(self) -> None:
        """Stop writing. The sampler shares the lock and lets go a moment later, so the path is freed here."""
        if self.sink.close.alive:
            _lock(self.sink.file.fileno(), release=True)
            self.sink.close()
