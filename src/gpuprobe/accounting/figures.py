"""A span's figures, and the ways to combine them. Pure."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, TypeVar

Attribution = Literal["pid", "matched", "device", "allocator"]
_BEST_FIRST: tuple[Attribution | None, ...] = (None, "pid", "matched", "device", "allocator")
N = TypeVar("N", int, float)
F = TypeVar("F", bound="Figures")


class Parts(NamedTuple):
    """Where memory was: in a framework's pool, outside any pool, or in a child process."""

    pool: int = 0
    outside: int = 0
    children: int = 0

    def plus(self, other: "Parts") -> "Parts":
        return Parts(self.pool + other.pool, self.outside + other.outside, self.children + other.children)


@dataclass(frozen=True)
class Figures:
    """What ours did on one card in one span. Memory is in bytes, and an unknown figure is None."""

    duration: float
    """Seconds."""
    peak: int | None = None
    """The most memory in use at one time, without caches, holds and this process's context."""
    added: int | None = None
    """`peak` less `start`."""
    kept: int | None = None
    """In use at the end less at the start."""
    footprint: int | None = None
    """The driver's highest total, as `nvidia-smi` shows it."""
    start: int | None = None
    mean: int | None = None
    """The time-weighted footprint above the start's."""
    load: float | None = None
    """Percent of the time that ours kept the card busy."""
    energy: float | None = None
    """Joules, for the whole card."""
    others: int | None = None
    """The neighbours' most memory."""
    shared: bool | None = None
    """Someone else was on the card, so `load` is an estimate."""
    exact: bool = False
    """False when a sampled or lower-bound part contributed."""
    attribution: Attribution | None = None
    total: int | None = None
    """The card's size."""
    capacity: int | None = None
    """The most that can be allocated on it: `total` less what the driver reserves for itself."""
    added_parts: Parts = Parts()  # noqa: RUF009
    """How far each part rose. They may not have done so at one time."""
    kept_parts: Parts = Parts()  # noqa: RUF009
    new_context: bool = False
    """A context of unknown size was made in this span, so memory that outlasted it may pass for context."""
    load_ticks: int = 0
    """How many of the driver's 200 ms ticks `load` rests on."""
    reason: str | None = None
    """Why memory figures are unknown."""
    load_reason: str | None = None
    """Why `load` is unknown."""
    lower_bound: bool = False
    """`peak` and `added` may have been higher, for the `reason` given. If nothing was seen, they are None."""

    @property
    def power(self) -> float | None:
        """The whole card's mean watts."""
        return self.energy / self.duration if self.energy is not None and self.duration else None


@dataclass(frozen=True)
class Usage(Figures):
    """A span's figures by card UUID, and at the top level the largest among the cards that ours used."""

    devices: Mapping[str, Figures] = field(default_factory=dict)
    simulated: bool = False


def without_false_zeros(figures: F) -> F:
    """A lower bound of 0 says nothing, so it is unknown."""
    if figures.lower_bound and 0 in (figures.added, figures.peak):
        return replace(figures, added=figures.added or None, peak=figures.peak or None)
    return figures


def weaker(first: Attribution | None, second: Attribution | None) -> Attribution | None:
    return first if first == second else max(first, second, key=_BEST_FIRST.index)


def _largest(values: Iterable[N | None]) -> N | None:
    return max([value for value in values if value is not None], default=None)


def _weighted(pairs: Iterable[tuple[float | None, float]]) -> float | None:
    known = [(value, weight) for value, weight in pairs if value is not None and weight]
    return sum(value * weight for value, weight in known) / sum(w for _, w in known) if known else None


def _kept_order(figures: Figures) -> tuple[bool, bool, int]:
    """Highest for the one that kept most or, if none kept any, gave most back."""
    return figures.kept is not None, (figures.kept or 0) > 0, abs(figures.kept or 0)


def _merged(parts: Sequence[Figures], load: float | None) -> dict[str, Any]:
    """The fields that every way of combining works out alike."""
    keeper = max(parts, key=_kept_order)
    return {
        "peak": _largest([part.peak for part in parts]),
        "added": _largest([part.added for part in parts]),
        "kept": keeper.kept,
        "footprint": _largest([part.footprint for part in parts]),
        "load": load,
        "others": _largest([part.others for part in parts]),
        "shared": max([part.shared for part in parts], key=(False, None, True).index),
        "exact": all(part.exact for part in parts),
        "attribution": max([part.attribution for part in parts], key=_BEST_FIRST.index),
        "added_parts": max(parts, key=lambda part: part.added or 0).added_parts,
        "kept_parts": keeper.kept_parts,
        "new_context": any(part.new_context for part in parts),
        "lower_bound": any(part.lower_bound for part in parts),
        "reason": _first([part.reason for part in parts]),
        "load_reason": _first([part.load_reason for part in parts]) if load is None else None,
    }


def _first(reasons: Iterable[str | None]) -> str | None:
    return next(filter(None, reasons), None)


def _repeat(first: Figures, second: Figures) -> Figures:
    """Two runs of one stage: the larger memory figures and the time-weighted load."""
    both = first, second
    mean = _weighted((part.mean, part.duration) for part in both)
    return Figures(
        **_merged(both, _weighted((part.load, part.load_ticks) for part in both)),
        duration=first.duration + second.duration,
        start=first.start,
        mean=first.mean if mean is None else round(mean),
        energy=None if first.energy is None or second.energy is None else first.energy + second.energy,
        total=first.total or second.total,
        capacity=first.capacity or second.capacity,
        load_ticks=first.load_ticks + second.load_ticks,
    )


def _side_by_side(parts: Sequence[Figures]) -> dict[str, Any]:
    fullest = max(parts, key=lambda part: part.peak or 0)
    return _merged(parts, _largest([part.load for part in parts])) | {
        "duration": max(part.duration for part in parts),
        "start": _largest([part.start for part in parts]),
        "mean": _largest([part.mean for part in parts]),
        "energy": _largest([part.energy for part in parts]),
        "total": fullest.total,
        "capacity": fullest.capacity,
        "load_ticks": max(part.load_ticks for part in parts),
    }


def _beside(first: Figures, second: Figures) -> Figures:
    """Two things that ran at the same time: the larger of each figure."""
    # To a rank that is not on this card, the one that is would pass for a neighbour.
    present = [part for part in (first, second) if part.footprint != 0 or part.peak] or [first, second]
    return Figures(**_side_by_side(present))


def _then(first: Figures, second: Figures) -> Figures:
    """Two windows of one span, as if what happened between them had not."""
    both = _repeat(first, second)
    if first.kept is None or second.kept is None:
        return replace(both, peak=None, added=None, kept=None, start=None, footprint=None, mean=None)
    later = first.kept + (second.added or 0)
    added = max(first.added or 0, later)
    return replace(
        both,
        added=added,
        kept=first.kept + second.kept,
        start=max(0, (both.peak or 0) - added),
        added_parts=first.kept_parts.plus(second.added_parts) if added == later else first.added_parts,
        kept_parts=first.kept_parts.plus(second.kept_parts),
    )


_RULES = {"repeat": _repeat, "beside": _beside, "then": _then}


def summarize(devices: Mapping[str, Figures], unknown: Figures, simulated: bool) -> Usage:
    """The top level over some cards. `unknown` gives the duration, and stands in if there are no cards."""
    cards: Sequence[Figures] = (
        [card for card in devices.values() if card.footprint or card.peak]
        or [card for card in devices.values() if card.peak is None]
        or [*devices.values()]
        or [unknown]
    )
    fields = dict(vars(cards[0])) if len(cards) == 1 else _side_by_side(cards)
    fields["duration"] = unknown.duration
    # A card that cannot be read may have been the largest.
    fields["exact"] = fields["exact"] and all(card.peak is not None for card in devices.values())
    if fields["load"] == 0 and (unread := [card for card in cards if card.load is None]):
        fields |= {"load": None, "load_ticks": 0, "load_reason": unread[0].load_reason}
    devices = {uuid: without_false_zeros(card) for uuid, card in devices.items()}
    return without_false_zeros(Usage(**fields, devices=devices, simulated=simulated))


def lasting(per_second: Usage, duration: float) -> Usage:
    """The usage of a time in which nothing changed, from that of one such second."""

    def scaled(figures: F, **others: object) -> F:
        copy = object.__new__(type(figures))  # `replace` takes ten times as long, and most spans come here
        energy = None if figures.energy is None else figures.energy * duration
        vars(copy).update(vars(figures), duration=duration, energy=energy, **others)
        return copy

    return scaled(per_second, devices={uuid: scaled(card) for uuid, card in per_second.devices.items()})


def combine(usages: Iterable[Usage], how: Literal["repeat", "beside", "then"] = "repeat") -> Usage:
    """One or more usages as one, card by card.

    `repeat`: runs of one stage. `beside`: ranks or workers. `then`: the windows of a span that was paused.
    """
    rule, rest = _RULES[how], iter(usages)
    first = next(rest)
    devices, whole = (
        dict(first.devices),
        Figures(first.duration, reason=first.reason, load_reason=first.reason),
    )
    blank = None if first.devices else whole
    for usage in rest:
        this = Figures(usage.duration, reason=usage.reason, load_reason=usage.reason)
        whole = rule(whole, this)
        blank = blank or (None if usage.devices else this)
        for uuid, card in usage.devices.items():
            devices[uuid] = rule(devices[uuid], card) if uuid in devices else card
    if blank:  # for some of the time no card could be seen at all
        devices = {uuid: rule(card, replace(blank, duration=0.0)) for uuid, card in devices.items()}
    return summarize(devices, whole, first.simulated)
