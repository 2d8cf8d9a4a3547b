"""What is read at an edge. These records are stored as they are; docs/formats.md describes them."""

from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta, Struct, field, structs

from gpuprobe._json import Amount, Bytes, Seconds
from gpuprobe.accounting.figures import Attribution
from gpuprobe.allocators import AllocatorReading

_Count = Annotated[float, Meta(ge=0, le=1e15)]


class LoadTicks(Struct, array_like=True, frozen=True, gc=False):
    """Some of the driver's load readings, from `time` on, added up."""

    time: Seconds
    count: _Count
    load: _Count
    """The sum of the job's loads, in percent."""
    unseen: _Count
    """How many of them the driver gave wholly to a neighbour."""


class DriverReading(Struct, omit_defaults=True, frozen=True, gc=False):
    """One GPU as the driver shows it at an edge, and its highs since the previous reading."""

    own: Bytes = 0
    """The memory of the measured process itself."""
    children: Bytes = 0
    others: Bytes | None = 0
    shared: bool | None = False
    own_max: Bytes = 0
    children_max: Bytes = 0
    job_max: Bytes = field(default=0, name="ours_max")
    """The high of `own` and `children` together."""
    others_max: Bytes = 0
    was_shared: bool = False
    own_low: Bytes | None = None
    """The lowest `own` of a context that had finished starting."""
    area: Amount = 0.0
    """Byte-seconds of footprint above the previous reading's."""
    power: Amount | None = None
    energy: Amount = 0.0
    """Joules above those of the previous reading's power."""
    ticks: Sequence[LoadTicks] = ()
    stalled: bool = False
    """The driver gave no answer for a while, so a high may have been missed."""
    no_load: bool = False
    total: Bytes | None = None
    capacity: Bytes | None = None
    """`total` less what the driver reserves for itself."""
    attribution: Attribution = "pid"
    error: str | None = None

    def at_rest(self) -> "DriverReading":
        """The next reading, if nothing happens."""
        return structs.replace(
            self,
            own_max=self.own,
            children_max=self.children,
            job_max=self.own + self.children,
            others_max=self.others or 0,
            was_shared=bool(self.shared),
            own_low=None,
            area=0.0,
            energy=0.0,
            ticks=(),
            stalled=False,
        )


class Tags(Struct, omit_defaults=True, frozen=True, gc=False):
    """What else there is to know of a span of pytest's."""

    scope: str | None = None
    """A fixture's scope."""
    key: str | None = None
    """Tells a fixture from others of its name."""
    again: bool = False
    """A test ran only to confirm a finding."""


NO_TAGS = Tags()


class SpanStart(Struct, array_like=True, frozen=True, gc=False):
    """A span that begins. Later edges name it by its number."""

    number: int
    kind: str
    name: str
    tags: Tags = NO_TAGS


class Edge(Struct, tag_field="type", tag="edge", omit_defaults=True, gc=False):
    """A moment at which spans begin or end, and what was read then. A GPU that it leaves out is unchanged."""

    by: str
    t: Seconds
    begin: Sequence[SpanStart] = ()
    end: Sequence[int] = ()
    pause: Sequence[int] = ()
    resume: Sequence[int] = ()
    gpus: dict[str, DriverReading] = field(default_factory=dict, name="cards")
    allocators: dict[str, AllocatorReading] = field(default_factory=dict, name="pools")
    held: dict[str, Bytes] = field(default_factory=dict)
    contexts: dict[str, Bytes] = field(default_factory=dict)
    """Each context's size, as far as it was known before the recording began."""
    bare_contexts: dict[str, Bytes] = field(default_factory=dict)
    """The size of a context with nothing in it."""
    holding: bool = False
    """Only a hold changed since the previous edge."""
    racing: bool = False
    """An allocator was resized during the reading, so it and the driver may be out of step."""
    capturing: bool = False
    """Nothing was read, because a CUDA graph was being captured."""
    rebuilt: bool = False
    """It was made from the samples of a job that was killed, so the allocators were not read."""
    error: str | None = None
    """Why the driver gave no reading."""
    lost: str | None = None
    """Why the driver's readings since the previous edge are gone."""

    def says_nothing(self) -> bool:
        """Whether it has only a time."""
        return not (self.begin or self.end) and self == Edge(self.by, self.t)
