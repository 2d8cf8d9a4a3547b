"""What the ledger holds: leases, and requests that wait for one. Pure."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from gpuprobe._text import printable
from gpuprobe.units import format_size


@dataclass(frozen=True)
class Entry:
    """A lease on `cards` (UUIDs), or with `waiting`, a request for `count` of them."""

    kind: str
    """`select`, `hold`, `claim`, or `context`, which only says that its owner is on the cards."""
    cards: tuple[str, ...]
    lineage: tuple[str, ...]
    """The keys of the owner and of its ancestors, nearest first."""
    pid: int = 0
    name: str = ""
    uid: int = 0
    label: str = ""
    since: float = 0.0
    """When it was asked for, in Unix time."""
    count: int = 1
    size: int | None = None
    """Bytes on each card. None if it takes whole cards, or no memory at all."""
    whole: bool = False
    group: str = ""
    """The key of the process whose descendants take turns, such as a pytest controller."""
    alone: bool = False
    """Nobody else of its group may be on the cards; with no group, no other claim."""
    held: int = 0
    """How much of `size` a hold has allocated."""
    own: Mapping[str, int] = field(default_factory=dict)
    """How much of `size` the owner had already, by card."""
    base: Mapping[str, int] = field(default_factory=dict)
    """The owner's memory by card, above which it is spending this lease."""
    site: str = ""
    """A digest of the `select` call, by which a child that repeats it is known."""
    waiting: bool = False
    pool: tuple[str, ...] = ()
    """The cards that a waiter looks at. Its `cards` are those that the end of leases could give it."""
    stopped: bool = False

    @property
    def owner(self) -> str:
        return self.lineage[0]

    @property
    def takes_memory(self) -> bool:
        return self.whole or self.size is not None

    @property
    def holder(self) -> str:
        """Who it is, safe to print."""
        return printable(f"{self.name} (pid {self.pid}{', ' if self.label else ''}{self.label})")

    @property
    def amount(self) -> str:
        if self.whole:
            return "whole"
        return "a turn" if self.size is None else format_size(self.size)

    def need(self, uuid: str) -> int:
        """The bytes that must be free on a card."""
        return max(0, (self.size or 0) - self.own.get(uuid, 0))

    def encloses(self, other: "Entry") -> bool:
        return self.owner in other.lineage

    def _wants_away(self, other: "Entry") -> bool:
        return self.alone and (self.group == other.group if self.group else other.kind == "claim")

    def excludes(self, other: "Entry", one_process: bool = False) -> bool:
        """Whether the two cannot be on one card, however much memory it has."""
        if self._wants_away(other) or other._wants_away(self):
            return True
        return self.takes_memory and other.takes_memory and (self.whole or other.whole or one_process)

    def competes(self, other: "Entry") -> bool:
        return self.excludes(other) or (self.takes_memory and other.takes_memory)
