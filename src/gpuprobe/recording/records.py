"""The records of a recording, but for `accounting.edges.Edge`. docs/formats.md describes each.

`by` names the process that a record is about, and `t` is a time on the machine's monotonic clock.
"""

from collections.abc import Sequence
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from gpuprobe._json import Bytes, Seconds
from gpuprobe.accounting.edges import Edge

FORMAT = 1

Role = Literal["own", "child", "guessed", "unmatched", "other"]
"""`unmatched` is a PID that does not exist here, as in a container that is shown the host's PIDs. It is
`guessed` to be a child if it appears while the job has children that use CUDA."""

CHILD_ROLES = ("child", "guessed")
JOB_ROLES = ("own", *CHILD_ROLES)

Position = Annotated[int, Meta(ge=0)]
"""A GPU's place in its source's `GPUsRecord`."""
Percent = Annotated[int, Meta(ge=0, le=10_000)]
Watts = Annotated[int, Meta(ge=0, le=1_000_000)] | Annotated[float, Meta(ge=0, le=1e6)]
Loads = tuple[Position, Percent | None, Percent | None, Watts | None]
"""A GPU, its load, the job's load on it, and its power."""


class _Record(Struct, tag_field="type", omit_defaults=True, frozen=True, gc=False):
    pass


class Header(_Record, tag="gpuprobe", frozen=True):
    """The first line."""

    format: int
    simulated: bool
    started: Annotated[float, Meta(ge=0, le=1e11)]
    """The Unix time at `t`."""
    t: Seconds


class SourceRecord(_Record, tag="source", frozen=True):
    """A process starts recording."""

    by: str
    pid: int
    host: str
    label: str | None
    nested: bool


class ListedGPU(Struct, omit_defaults=True, frozen=True, gc=False):
    """One GPU in a `GPUsRecord`."""

    uuid: str
    index: int
    name: str
    total: Bytes | None
    instance: str | None = None


class GPUsRecord(_Record, tag="cards", frozen=True):
    """The machine's GPUs."""

    by: str
    t: Seconds
    gpus: Sequence[ListedGPU] = field(name="cards")
    bare_contexts: dict[str, Bytes] = field(default_factory=dict)


class ProcessRecord(_Record, tag="process", frozen=True):
    """Says whose a PID is, before its first sample."""

    by: str
    t: Seconds
    pid: int
    role: Role
    name: str | None
    matched: bool = False
    """This is the host's PID for the source itself."""


class SampleRecord(_Record, tag="sample", frozen=True):
    """A GPU's memory, written when it changes."""

    by: str
    t: Seconds
    gpu: Position = field(name="card")
    used: Bytes | None
    processes: Sequence[tuple[int, Bytes | None]] | None
    hidden: Bytes = 0


class TickRecord(_Record, tag="tick", frozen=True):
    """Load and power, of the GPUs where they changed. With none, it is a sign of life."""

    by: str
    t: Seconds
    gpus: Sequence[Loads] = field(name="cards")


class GapRecord(_Record, tag="gap", frozen=True):
    """Nothing is known of a GPU, or of any, until its next sample."""

    by: str
    t: Seconds | None
    """None means since the sampler's last record."""
    reason: str
    gpu: Position | None = field(default=None, name="card")


class NotedFinding(Struct, frozen=True, gc=False):
    """What a check found about a test."""

    kind: str
    message: str


class Facts(Struct, omit_defaults=True, frozen=True, gc=False):
    """What pytest has to say of a test."""

    outcome: str | None = None
    findings: Sequence[NotedFinding] = ()


class NoteRecord(_Record, tag="note", frozen=True):
    """Facts about the spans of one kind and name. A later note replaces an earlier one."""

    kind: str
    name: str
    facts: Facts = field(name="values")


class EndRecord(_Record, tag="end", frozen=True):
    """A source stops recording."""

    by: str
    t: Seconds


Record = (
    Header
    | SourceRecord
    | GPUsRecord
    | ProcessRecord
    | SampleRecord
    | TickRecord
    | GapRecord
    | Edge
    | NoteRecord
    | EndRecord
)
