"""Reads and writes a baseline, whose format is in docs/formats.md.

The text goes through `json`, which takes every Unicode encoding and any test's name, and shows repeated keys.
"""

import json
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec

from gpuprobe import GPUProbeError, reports

FORMAT = 1
BaselineSizes = dict[str, dict[str, int]]
"""`added`, by GPU model and test."""

_T = TypeVar("_T")
_WholeNumber = Annotated[int, msgspec.Meta(ge=0)] | Annotated[float, msgspec.Meta(ge=0, multiple_of=1)]


class _BaselineHeader(msgspec.Struct, frozen=True):
    """What a baseline of any format has."""

    format: int


class _BaselineContent(_BaselineHeader, frozen=True):
    """A whole baseline. Each test's entry is decoded by itself, so that an error can name the test."""

    gpus: dict[str, dict[str, object]]


class _BaselineEntry(msgspec.Struct, frozen=True):
    """One test on one model of GPU."""

    added_bytes: _WholeNumber


class _DamagedBaseline(Exception):
    """Says what is wrong with a baseline's content."""


class BaselineFile:
    """A baseline on disk. Every method raises `GPUProbeError`, with the remedy."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def read(self) -> BaselineSizes:
        """The sizes in the file; none if there is no file."""
        try:
            return self._decode(self.path.read_bytes())
        except FileNotFoundError:
            return {}
        except OSError as error:
            message = f"cannot read the baseline {self.path}: {error.strerror}; check the path"
        except _DamagedBaseline as error:
            remedy = "restore it, or remove it and run with --gpu-baseline-update"
            message = f"the baseline {self.path} is damaged: {error}; {remedy}"
        raise GPUProbeError(message)

    def _decode(self, data: bytes) -> BaselineSizes:
        content = _parse(data)
        header = _convert(content, _BaselineHeader, "it has no `format` that is a whole number")
        if header.format != FORMAT:
            raise GPUProbeError(
                f"the baseline {self.path} has format {header.format}, and this gpuprobe reads "
                f"format {FORMAT}; upgrade to a newer gpuprobe"
            )
        models = _convert(content, _BaselineContent, "it has no `gpus` with tests by model").gpus
        return {model: _sizes(tests) for model, tests in models.items()}

    def require_readable(self) -> None:
        """Raise unless tests can be checked against the file."""
        self.read()
        if not self.path.exists():
            raise GPUProbeError(f"there is no baseline {self.path}; make it with --gpu-baseline-update")

    def require_updatable(self) -> None:
        """Raise unless `update` can be expected to work."""
        self.read()
        reports.check_writable(self.path)

    def update(self, new: BaselineSizes) -> None:
        """Add or replace these sizes. The file is read again, since another run may have changed others."""
        sizes = self.read()
        for model, tests in new.items():
            sizes.setdefault(model, {}).update(tests)
        content = _BaselineContent(FORMAT, {model: _entries(tests) for model, tests in sizes.items()})
        text = json.dumps(msgspec.to_builtins(content), indent=2, sort_keys=True)
        reports.write_atomically(self.path, text + "\n")


def _parse(data: bytes) -> object:
    try:
        return json.loads(data, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise _DamagedBaseline(error) from None


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """A careless merge can leave a key twice, and JSON would silently take the last."""
    members: dict[str, object] = {}
    for key, value in pairs:
        if key in members:
            raise _DamagedBaseline(f"{key!r} is in it twice")
        members[key] = value
    return members


def _convert(content: object, record: type[_T], complaint: str) -> _T:
    try:
        return msgspec.convert(content, record)
    except (msgspec.ValidationError, UnicodeError):
        raise _DamagedBaseline(complaint) from None


def _sizes(entries: dict[str, object]) -> dict[str, int]:
    sizes = {}
    for test, content in entries.items():
        entry = _convert(content, _BaselineEntry, f"{test!r} has no whole number as its added_bytes")
        sizes[test] = int(entry.added_bytes)
    return sizes


def _entries(sizes: dict[str, int]) -> dict[str, object]:
    return {test: _BaselineEntry(size) for test, size in sizes.items()}
