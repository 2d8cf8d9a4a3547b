"""What the ledger holds: leases, and requests that wait for one. Pure."""

from typing import Annotated

import msgspec
from msgspec import Meta

from gpuprobe import _json
from gpuprobe._text import printable
from gpuprobe.units import format_size

_Natural = Annotated[int, Meta(ge=0, le=2**63 - 1)]
_UnixTime = Annotated[float, Meta(ge=0, lt=2**33)]


class Entry(msgspec.Struct, frozen=True):
    """A lease on some GPUs, or with `waiting`, a request for `count` of them.

    Other releases on the same machine read it, so its stored keys never change.
    """

    kind: str
    """`select`, `hold`, `claim`, or `context`, which only says that its owner is on the GPUs."""
    cards: tuple[str, ...]
    """The UUIDs of the leased GPUs. For a waiter, of those that the end of leases could give it."""
    lineage: Annotated[tuple[str, ...], Meta(min_length=1)]
    """The keys of the owner and of its ancestors, nearest first."""
    pid: int = 0
    name: str = ""
    uid: int = 0
    """The user who owns the entry's file."""
    label: str = ""
    since: _UnixTime = 0.0
    """When it was asked for."""
    count: _Natural = 1
    size: _Natural | None = None
    """Bytes on each GPU. None if it takes whole GPUs, or no memory at all."""
    whole: bool = False
    group: str = ""
    """The key of the process whose descendants make way for each other, such as a pytest controller."""
    alone: bool = False
    """Nobody else of its group may be on the GPUs; with no group, no other claim."""
    held: _Natural = 0
    """How much of `size` a hold has allocated."""
    own: dict[str, _Natural] = msgspec.field(default_factory=dict)
    """How much of `size` the owner had already, by GPU."""
    base: dict[str, _Natural] = msgspec.field(default_factory=dict)
    """The owner's memory by GPU, above which it is spending this lease."""
    site: str = ""
    """A digest of the `select` call, by which a child that repeats it is known."""
    waiting: bool = False
    candidates: tuple[str, ...] = msgspec.field(default=(), name="pool")
    """The UUIDs of all the GPUs that a waiter looks at."""
    stopped: bool = False
    """Whether it is a waiter that gives no sign of life, and so reserves nothing."""

    @property
    def owner(self) -> str:
        """The key of the process that made it."""
        return self.lineage[0]

    @property
    def takes_memory(self) -> bool:
        """False for a claim that only says "at work here"."""
        return self.whole or self.size is not None

    @property
    def holder(self) -> str:
        """Who it is, safe to print."""
        if self.label:
            return printable(f"{self.name} (pid {self.pid}, {self.label})")
        return printable(f"{self.name} (pid {self.pid})")

    @property
    def amount(self) -> str:
        """How much of each GPU it takes, in words."""
        if self.whole:
            return "whole"
        return "no memory" if self.size is None else format_size(self.size)

    def need(self, uuid: str) -> int:
        """The bytes that must be free on a GPU."""
        return max(0, (self.size or 0) - self.own.get(uuid, 0))

    def encloses(self, other: "Entry") -> bool:
        """Whether `other` is of the same process, or of a descendant."""
        return self.owner in other.lineage

    def _wants_away(self, other: "Entry") -> bool:
        if not self.alone:
            return False
        if self.group:
            return self.group == other.group
        return other.kind == "claim"

    def excludes(self, other: "Entry", one_process: bool = False) -> bool:
        """Whether the two cannot be on one GPU, however much memory it has."""
        if self._wants_away(other) or other._wants_away(self):
            return True
        if not (self.takes_memory and other.takes_memory):
            return False
        return self.whole or other.whole or one_process

    def competes(self, other: "Entry") -> bool:
        """Whether one of the two could ever have to wait for the other."""
        return self.excludes(other) or (self.takes_memory and other.takes_memory)


_DECODER = _json.Decoder[Entry](Entry)


def encode(entry: Entry) -> bytes:
    """The contents of an entry's file."""
    return _json.encode(entry)


def decode(data: bytes) -> Entry | None:
    """None for anything but a sound entry: any user can write to the folder."""
    try:
        return _DECODER.decode(data)
    except ValueError:
        return None
