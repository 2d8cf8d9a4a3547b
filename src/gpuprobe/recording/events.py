"""What a recording says about the cards over time. Times are seconds from the recording's start."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from gpuprobe.driver import GPU
from gpuprobe.recording.format import Record
from gpuprobe.sampler.process_roles import Role


@dataclass(eq=False)
class Source:
    """A process that wrote to the recording."""

    pid: int
    host: str
    label: str | None = None
    nested: bool = False
    """A child that added its stages to its parent's recording."""
    cards: Sequence[GPU] = ()
    bare_contexts: Mapping[str, int] = field(default_factory=dict)
    matched: int | None = None
    """The PID under which the driver lists it, where that is not `pid`."""
    names: dict[int, str] = field(default_factory=dict)
    """Process names by PID, where known."""
    ours: set[int] = field(default_factory=set)
    """Every PID, as the driver lists them, that was ours at some time."""
    ended: float | None = None
    """When it stopped recording. None if it was killed, or is still running."""


class Sample(NamedTuple):
    """A card's memory, which stays so until the next sample or gap."""

    time: float
    source: Source
    uuid: str
    used: int | None
    hidden: int
    """Memory of neighbours that the driver does not list."""
    processes: Mapping[int, int | None] | None
    roles: Mapping[int, Role]
    """Has every PID in `processes`. It changes as the iteration goes on."""

    def is_ours(self, pid: int) -> bool:
        return self.roles[pid] in ("own", "child", "guessed")


class Tick(NamedTuple):
    """Load and power, which stay so until the card's next tick or gap."""

    time: float
    source: Source
    cards: Sequence[tuple[str, int | None, int | None, float | None]]
    """UUID, the card's load, our load, and watts; for the cards where one of them changed."""


class Held(NamedTuple):
    """How much of the source's own memory on a card is holds, from now on."""

    time: float
    source: Source
    uuid: str
    size: int


class Gap(NamedTuple):
    """Nothing is known of a card, or of any if `uuid` is None, until its next sample."""

    time: float
    source: Source
    uuid: str | None
    reason: str


Event = Sample | Tick | Held | Gap


def events(records: Iterable[Record], sources: Mapping[str, Source], origin: float) -> Iterator[Event]:
    roles: dict[str, dict[int, Role]] = {by: {} for by in sources}
    uuids = {by: [card.uuid for card in source.cards] for by, source in sources.items()}
    last_heard = dict.fromkeys(sources, 0.0)
    for record in records:
        kind, by = record["type"], record.get("by", "")
        if by not in sources or kind not in ("sample", "tick", "process", "gap", "edge"):
            continue
        source, cards = sources[by], uuids[by]
        # A gap with no time was noticed only later. It starts at the sampler's last word.
        time = last_heard[by] if record["t"] is None else max(0.0, record["t"] - origin)
        if source.ended is not None and time > source.ended:
            continue
        if kind == "edge":
            yield from (Held(time, source, uuid, size) for uuid, size in record.get("held", {}).items())
            continue
        last_heard[by] = time
        if kind == "sample":
            rows = record["processes"]
            processes = None if rows is None else dict(rows)
            yield Sample(
                time,
                source,
                cards[record["card"]],
                record["used"],
                record.get("hidden", 0),
                processes,
                roles[by],
            )
        elif kind == "tick":
            yield Tick(
                time,
                source,
                [(cards[card], load, ours, power) for card, load, ours, power in record["cards"]],
            )
        elif kind == "process":
            roles[by][record["pid"]] = "own" if record["pid"] == source.matched else record["role"]
        else:
            yield Gap(time, source, cards[record["card"]] if "card" in record else None, record["reason"])
