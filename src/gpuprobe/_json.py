"""Typed records as JSON, through msgspec.

Users' text can have lone surrogates, as file names do. msgspec refuses those, and `json` spells them out.
"""

import json
from collections.abc import Iterable
from typing import Annotated, Any, Generic, TypeVar

import msgspec

T = TypeVar("T")

Bytes = Annotated[int, msgspec.Meta(ge=0, le=2**60)]
"""A size. With bounds on every number, no record that decodes can overflow our arithmetic."""
Seconds = Annotated[float, msgspec.Meta(ge=-1e11, le=1e11)]
Amount = Annotated[float, msgspec.Meta(ge=-1e30, le=1e30)]

_encode = msgspec.json.Encoder().encode


def encode(record: object) -> bytes:
    """One record, with no line end."""
    try:
        return _encode(record)
    except UnicodeEncodeError:
        return json.dumps(msgspec.to_builtins(record), separators=(",", ":")).encode()


class Decoder(Generic[T]):
    """Decodes records of one type, or of a tagged union. Fields that it does not know are ignored."""

    def __init__(self, kind: Any) -> None:
        self._kind = kind
        self._decode = msgspec.json.Decoder(kind).decode

    def decode(self, data: bytes) -> T:
        """Raises ValueError if the data is not JSON, and msgspec.ValidationError if it is not our type."""
        try:
            record: T = self._decode(data)
        except msgspec.ValidationError:
            raise
        except (ValueError, RecursionError):
            record = msgspec.convert(parse(data), self._kind, str_keys=True)
        return record

    def decode_all(self, lines: Iterable[bytes]) -> list[T] | None:
        """Quicker than `decode` for each. None if any line needs that, to be read or to be refused."""
        try:
            return list(map(self._decode, lines))
        except (ValueError, RecursionError):
            return None


def parse(data: bytes) -> object:
    """Any JSON in UTF-8. Raises ValueError for anything else."""
    try:
        return json.loads(data.decode("utf-8-sig"))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
