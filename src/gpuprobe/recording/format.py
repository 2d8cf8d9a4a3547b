"""The recording's lines: how they are written and read. docs/formats.md describes each record."""

import json
import os
import stat
import sys
import time
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

from gpuprobe.errors import RecordingError
from gpuprobe.units import MIB, format_size

FORMAT = 1
MAX_LINE = 16 * MIB
_CHUNK = MIB

Record = dict[str, Any]

# Bound now and wrapped, so that a suite which freezes or mocks the clock does not stop ours.
now = partial(time.monotonic)
wall_clock = partial(time.time)

_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False, default=str).encode
_decode = json.JSONDecoder().decode


def encode(record: Record) -> bytes:
    return f"{_encode(record)}\n".encode()


def header(simulated: bool) -> Record:
    return {"format": FORMAT, "type": "gpuprobe", "simulated": simulated, "started": wall_clock(), "t": now()}


class Sink:
    """A file that other processes append to as well. A line goes in whole or not at all."""

    def __init__(self, descriptor: int) -> None:
        self.file = open(descriptor, "ab", buffering=0)  # noqa: SIM115
        self.error: str | None = None
        self.close = weakref.finalize(self, self.file.close)
        self.close.atexit = False

    def write(self, line: bytes) -> None:
        if self.error:
            return
        try:
            written = self.file.write(line) or 0
            if written < len(line):
                self.error = "No space left on device"
                self.file.truncate(self.file.tell() - written)
        except (OSError, ValueError) as error:
            self.error = self.error or getattr(error, "strerror", None) or str(error)


def _is_header(record: object) -> bool:
    return isinstance(record, dict) and record.get("type") == "gpuprobe" and "format" in record


def lock(descriptor: int, *, release: bool = False) -> None:
    """Mark a file as being recorded to. Raises BlockingIOError if it already is."""
    if sys.platform != "win32" and stat.S_ISREG(os.fstat(descriptor).st_mode):
        import fcntl

        try:
            fcntl.flock(descriptor, fcntl.LOCK_UN if release else fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise
        except OSError:  # some network file systems have no locks
            pass


def create(path: str) -> int:
    """A locked descriptor for a new, empty recording. It replaces a finished recording, and no other file."""

    def open_locked() -> int:
        # Without O_NONBLOCK, a named pipe that nobody reads would hold the job up for ever.
        flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_NONBLOCK", 0)
        opened.callback(os.close, descriptor := os.open(path, flags, 0o666))
        lock(descriptor)
        return descriptor

    try:
        with ExitStack() as opened:
            os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
            descriptor = open_locked()
            if os.fstat(descriptor).st_size:
                try:
                    Lines(path, any_format=True)
                except RecordingError:
                    raise RecordingError(
                        f"{path} exists and is not a gpuprobe recording; choose another name, or remove it"
                    ) from None
                try:
                    os.unlink(os.path.realpath(path))  # whoever has the old one open keeps it whole
                except PermissionError:
                    os.ftruncate(descriptor, 0)
                else:
                    descriptor = open_locked()
            return os.dup(descriptor)
    except BlockingIOError:
        raise RecordingError(
            f"{path} is being recorded to already; give each recorder, and each rank, a path of its own"
        ) from None
    except OSError as error:
        raise RecordingError(f"cannot write {path}: {error.strerror}; choose another path") from None


class Lines:
    """The records of a file, up to its size when it was opened. They can be read many times."""

    def __init__(self, path: str, *, any_format: bool = False) -> None:
        self.path = path
        try:
            self._file = open(path, "rb")  # noqa: SIM115
            weakref.finalize(self, self._file.close)
            self._size = self._file.seek(0, os.SEEK_END)
            first = next((line for line in self._lines() if line.strip()), b"")
        except OSError as error:
            raise RecordingError(f"cannot read {path}: {error.strerror or error}; check the path") from None
        self.header: Record = {}
        with suppress(ValueError, RecursionError):
            self.header = json.loads(first.decode("utf-8-sig"), parse_constant=int)  # refuses NaN
        if not _is_header(self.header):
            cause = "it does not start with a recording's header, in UTF-8" if first else "it is empty"
            raise RecordingError(
                f"{path} is not a gpuprobe recording: {cause}; "
                "make one with gpuprobe.record or `gpuprobe run -o`"
            )
        if self.header["format"] != FORMAT and not any_format:
            raise RecordingError(
                f"{path} has format {self.header['format']!r}, and this gpuprobe reads format {FORMAT}; "
                "upgrade to a newer gpuprobe"
            )

    def _lines(self) -> Iterator[bytes]:
        position, rest = 0, b""
        while position < self._size:
            self._file.seek(position)
            if not (chunk := self._file.read(min(_CHUNK, self._size - position))):
                break
            position += len(chunk)
            lines = (rest + chunk).split(b"\n")
            if len(lines[0]) > MAX_LINE:
                raise RecordingError(
                    f"{self.path} has a line longer than the limit of {format_size(MAX_LINE)}, "
                    "so it is not a gpuprobe recording or is damaged; check the path"
                )
            rest = lines.pop()
            yield from lines
        yield rest

    def records(self, skip: tuple[str, ...] = ()) -> Iterator[Record]:
        """Every record after the header, but for the types in `skip`. A torn last line is dropped."""
        prefixes = tuple(f'{{"type":"{kind}"'.encode() for kind in skip)
        torn = 0
        lines = enumerate(self._lines(), start=1)
        next(line for _, line in lines if line.strip())
        for number, line in lines:
            if torn and line.strip():
                raise self.damaged(f"line {torn} is not a record")
            if line.startswith(prefixes):
                continue
            try:
                record = _decode(line.decode())
                kind = record["type"]
            except (ValueError, TypeError, KeyError, RecursionError):
                torn = torn or (number if line.strip() else 0)
                continue
            if kind == "gpuprobe":
                raise self.damaged(f"line {number} starts a second recording")
            if kind not in skip:
                yield record

    @contextmanager
    def checked(self) -> Iterator[None]:
        """Around work on the records, which trusts their fields."""
        try:
            yield
        except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
            raise self.damaged(f"a record lacks a field or has a wrong one ({error!r})") from None

    def damaged(self, cause: str) -> RecordingError:
        return RecordingError(
            f"{self.path} is damaged: {cause}; the lines before that can be read on their own"
        )
