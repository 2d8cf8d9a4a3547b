"""Reads a recording's lines as typed records, and says what is wrong with a file that is none."""

import os
import typing
import weakref
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import chain

import msgspec

from gpuprobe import _json
from gpuprobe.errors import RecordingError
from gpuprobe.recording.records import FORMAT, Header, Record
from gpuprobe.units import MIB, format_size

MAX_LINE = 16 * MIB
_CHUNK = MIB // 16

_DECODER = _json.Decoder[Record](Record)
_KNOWN_TYPES = {kind.__struct_config__.tag for kind in typing.get_args(Record)}


class _Typed(msgspec.Struct):
    """What every record of every release has."""

    type: str
    format: object = msgspec.UNSET


_TYPE_DECODER = _json.Decoder[_Typed](_Typed)


def _typed(line: bytes) -> _Typed | None:
    """None if the line is no record at all."""
    with suppress(ValueError):
        return _TYPE_DECODER.decode(line)
    return None


class Lines:
    """A file that starts as a recording does, up to its size when opened. It can be read many times."""

    def __init__(self, path: str) -> None:
        """Raises RecordingError if the file cannot be read, or is no recording of any format."""
        self.path = path
        try:
            self._file = open(path, "rb")  # noqa: SIM115
            weakref.finalize(self, self._file.close)
            self._size = self._file.seek(0, os.SEEK_END)
            self._header_number, self._first = self._first_line()
        except OSError as error:
            raise RecordingError(f"cannot read {path}: {error.strerror or error}; check the path") from None
        first = _typed(self._first)
        if first is None or first.type != "gpuprobe" or first.format is msgspec.UNSET:
            cause = "it does not start with a recording's header, in UTF-8" if self._first else "it is empty"
            raise RecordingError(
                f"{path} is not a gpuprobe recording: {cause}; "
                "make one with gpuprobe.record or `gpuprobe run -o`"
            )
        self._format = first.format

    def header(self) -> Header:
        """Raises RecordingError if the file has another format than ours."""
        if self._format != FORMAT:
            raise RecordingError(
                f"{self.path} has format {self._format!r}, and this gpuprobe reads format {FORMAT}; "
                "upgrade to a newer gpuprobe"
            )
        try:
            return _json.Decoder[Header](Header).decode(self._first)
        except ValueError as error:
            raise self.damaged(f"its header lacks a field or has a wrong one ({error})") from None

    def _chunks(self) -> Iterator[list[bytes]]:
        """The file's lines, some hundreds at a time."""
        position = 0
        while position < self._size:
            self._file.seek(position)
            chunk = self._file.read(_CHUNK) + self._file.readline(MAX_LINE + 1)
            chunk = chunk[: self._size - position]
            if not chunk:
                break
            position += len(chunk)
            lines = chunk.removesuffix(b"\n").split(b"\n")
            if len(lines[-1]) > MAX_LINE:
                raise RecordingError(
                    f"{self.path} has a line longer than the limit of {format_size(MAX_LINE)}, "
                    "so it is not a gpuprobe recording or is damaged; check the path"
                )
            yield lines

    def _first_line(self) -> tuple[int, bytes]:
        """The number and text of the first line that is not blank."""
        lines = enumerate(chain.from_iterable(self._chunks()), start=1)
        return next(((number, line) for number, line in lines if line.strip()), (0, b""))

    def records(self, skip: Collection[type[Record]] = ()) -> Iterator[Record]:
        """Every record after the header. Those of the types in `skip` may be left out, to save time.

        Records of a later release's types are dropped, and so is a torn last line.
        """
        prefixes = tuple(f'{{"type":"{kind.__struct_config__.tag}"'.encode() for kind in skip)
        return chain.from_iterable(self._records_by_chunk(prefixes))

    def _records_by_chunk(self, skipped: tuple[bytes, ...]) -> Iterator[Iterable[Record]]:
        chunks, number = self._chunks(), 1
        for lines in chunks:
            records = _DECODER.decode_all([line for line in lines if not line.startswith(skipped)])
            if records is None or Header in map(type, records):
                yield self._one_by_one(enumerate(lines, start=number), skipped, chunks)
            else:
                yield records
            number += len(lines)

    def _one_by_one(
        self, lines: Iterator[tuple[int, bytes]], skipped: tuple[bytes, ...], later: Iterator[list[bytes]]
    ) -> Iterator[Record]:
        """The slow way, for a chunk with the header, or with a line that is no record of ours."""
        for number, line in lines:
            if number <= self._header_number or line.startswith(skipped):
                continue
            try:
                record = _DECODER.decode(line)
            except ValueError as error:
                rest = chain((text for _, text in lines), chain.from_iterable(later))
                self._refuse_unless_harmless(number, line, error, rest)
                continue
            if type(record) is Header:
                raise self.damaged(f"line {number} starts a second recording")
            yield record

    def _refuse_unless_harmless(
        self, number: int, line: bytes, error: ValueError, rest: Iterator[bytes]
    ) -> None:
        if not line.strip():
            return
        typed = _typed(line)
        if typed is None:
            if any(later.strip() for later in rest):
                raise self.damaged(f"line {number} is not a record")
        elif typed.type in _KNOWN_TYPES:
            raise self.damaged(f"line {number} lacks a field or has a wrong one ({error})")

    def damaged(self, cause: str) -> RecordingError:
        """The error to raise for a record that makes no sense."""
        return RecordingError(
            f"{self.path} is damaged: {cause}; the lines before that can be read on their own"
        )
