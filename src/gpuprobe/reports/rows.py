"""The rows that every output shows."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from gpuprobe.accounting import Usage
from gpuprobe.recording import NotedFinding, RecordedSpan

KINDS = ("run", "stage", "test", "fixture")
"""A `run` is all the time of one rank or worker. The row that covers them all is of the kind `total`."""


class Key(NamedTuple):
    """Tells a row from all others."""

    kind: str
    name: str
    scope: str | None = None
    defined_in: str | None = None
    """A fixture's module, class or folder. None if that is the root directory or a plugin."""


def key_of(span: RecordedSpan) -> Key:
    """The row that a stage, test or fixture belongs to."""
    if span.kind != "fixture":
        return Key(span.kind, span.name)
    place, _, _ = (span.tags.key or "").rpartition("::")
    return Key(span.kind, span.name, span.tags.scope, place or None)


class RecordedAttempt(NamedTuple):
    """One run of a test."""

    span: RecordedSpan
    phases: Mapping[str, RecordedSpan]


class Row(Struct, frozen=True, gc=False):
    """All runs of one stage or fixture, or a test's last attempt. Of several workers', the largest."""

    key: Key
    usage: Usage
    runs: int = 1
    """On the source that ran it most often."""
    sources: Sequence[str] = ()
    finished: bool = True
    outcome: str | None = None
    findings: Sequence[NotedFinding] = ()
    attempt: RecordedAttempt | None = None
    has_namesake: bool = False
    """Another fixture has its name, so people need to see where it is defined."""

    @property
    def kind(self) -> str:
        """`total`, or one of KINDS."""
        return self.key.kind

    @property
    def name(self) -> str:
        """As the user gave it, control characters and all."""
        return self.key.name
