"""The closing table. Pure."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass

from gpuprobe import Usage, format_duration, format_size, printable
from gpuprobe._text import plural
from gpuprobe.accounting import wording
from gpuprobe.training.tags import STAGES

_UNKNOWN = format_size(None)


@dataclass(frozen=True)
class Line:
    """A stage on one rank."""

    stage: str
    duration: float
    peak: int | None
    room: int | None
    load: float | None
    notes: Sequence[str]
    simulated: bool


def _room(usage: Usage) -> int | None:
    """What was still free, at the worst moment, on the fullest card that ours used."""
    cards = [card for card in usage.devices.values() if card.footprint] or usage.devices.values()
    rooms = [
        max(0, card.capacity - card.footprint - card.others)
        for card in cards
        if card.capacity is not None and card.footprint is not None and card.others is not None
    ]
    return min(rooms) if rooms and len(rooms) == len(cards) else None


def _notes(usage: Usage) -> Iterator[str]:
    """Why figures are unknown, or less than they seem."""
    if wording.is_estimate(usage, "peak"):
        yield f"peaks are {wording.SAMPLED}"
    if note := wording.attribution_note(usage):
        yield note
    if usage.attribution == "allocator":
        yield f"{_UNKNOWN} room left: {usage.reason}"
    elif usage.lower_bound:
        yield f"{_UNKNOWN if usage.peak is None else 'peaks may have been higher'}: {usage.reason}"
    elif usage.reason:
        yield f"{_UNKNOWN if usage.peak is None else 'measured only in part'}: {usage.reason}"
    else:
        if _room(usage) is None:
            yield f"{_UNKNOWN} room left: the driver does not say how full the card is"
        if usage.load is None:
            yield f"{_UNKNOWN} load: {usage.load_reason}"
        elif wording.is_estimate(usage, "load"):
            yield f"load is {wording.SHARED}"


def encode(stages: Mapping[str, Usage]) -> str:
    """One rank's part of the table, as text that can be sent to rank 0."""
    lines = [
        Line(stage, usage.duration, usage.peak, _room(usage), usage.load, [*_notes(usage)], usage.simulated)
        for stage, usage in stages.items()
    ]
    return json.dumps([astuple(line) for line in lines])


def decode(text: str) -> list[Line]:
    return [Line(*fields) for fields in json.loads(text)]


def measured(lines: Sequence[Line]) -> bool:
    return any(line.peak is not None for line in lines)


def _row(stage: str, lines: Mapping[int, Line], several: bool) -> list[str]:
    """Each figure is the worst rank's: the longest time, the highest peak, the least room and load."""
    peaks = {rank: line.peak for rank, line in lines.items() if line.peak is not None}
    worst = max(peaks, key=peaks.__getitem__, default=None)
    load = min((line.load for line in lines.values() if line.load is not None), default=None)
    return [
        stage,
        format_duration(max(line.duration for line in lines.values())),
        _UNKNOWN if worst is None else format_size(peaks[worst]) + (f" (rank {worst})" if several else ""),
        format_size(min((line.room for line in lines.values() if line.room is not None), default=None)),
        wording.format_percent(load),
    ]


def _footnotes(parts: Mapping[int, Sequence[Line]], size: int) -> Iterator[str]:
    noted = {rank: [note for line in part for note in line.notes] for rank, part in parts.items()}
    for note in dict.fromkeys(note for notes in noted.values() for note in notes):
        ranks = [rank for rank in noted if note in noted[rank]]
        yield printable(note if len(ranks) == len(parts) else f"{note} ({_named(ranks)})")
    if len(parts) < size:
        yield f"this covers {_named(parts)} only, of {size}; each rank's recording has its own figures"


def _named(ranks: Collection[int]) -> str:
    return f"{plural(len(ranks), 'rank')} {', '.join(map(str, ranks))}"


def render(task: str, parts: Mapping[int, Sequence[Line]], size: int, *, complete: bool) -> list[str]:
    """The table's lines, from the parts of some of `size` ranks."""
    stages: dict[str, dict[int, Line]] = {stage: {} for stage in STAGES}
    for rank, part in parts.items():
        for line in part:
            stages[line.stage][rank] = line
    simulated = any(line.simulated for part in parts.values() for line in part)
    remarks = ", ".join(["simulated"] * simulated + ["cut short"] * (not complete))
    title = f"gpuprobe: {task} ({remarks})" if remarks else f"gpuprobe: {task}"
    rows = [_row(stage, lines, size > 1) for stage, lines in stages.items() if lines]
    return [
        title,
        *wording.aligned([["stage", "time", "peak", "room left", "load"], *rows], name_first=True),
        *_footnotes(parts, size),
    ]
