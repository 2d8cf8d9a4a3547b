"""Boils one card's samples down to what a span's figures need. Pure.

The sampler keeps a stretch from one edge to the next. A reader rebuilds the last one of a killed job.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from gpuprobe.accounting.figures import Attribution
from gpuprobe.driver import TICK

LOAD_LAG = 2 * TICK
"""A load reading covers one tick, which may have ended up to a tick ago."""

_CONTEXT_SETTLES = 0.3
"""A new context grows for about this long, and only then shows its size."""

_SINGLE_TICKS = 4


class Share(NamedTuple):
    """Whose a card's memory is at one moment."""

    own: int = 0
    children: int = 0
    others: int | None = 0
    shared: bool | None = False


def split(rows: Mapping[int, int | None], hidden: int, own: int | None, children: Collection[int]) -> Share:
    """Sort a process list. Rows without a size count as nothing."""
    others = [size for pid, size in rows.items() if pid != own and pid not in children]
    return Share(
        own=(rows.get(own) or 0) if own else 0,
        children=sum(size or 0 for pid, size in rows.items() if pid != own and pid in children),
        others=None if None in others else sum(filter(None, others)) + hidden,
        shared=bool(others or hidden),
    )


class Reading(NamedTuple):
    """A card at an edge, and its highs since the previous reading."""

    own: int = 0
    children: int = 0
    others: int | None = 0
    shared: bool | None = False
    own_max: int = 0
    children_max: int = 0
    ours_max: int = 0
    others_max: int = 0
    was_shared: bool = False
    own_low: int | None = None
    """The lowest level of a context that had finished starting."""
    area: float = 0.0
    """Byte-seconds of footprint above the previous reading's."""
    power: float | None = None
    energy: float = 0.0
    """Joules above those of the previous reading's power."""
    ticks: Sequence[Sequence[float]] = ()
    """Rows of time, count, sum of our loads, and how many went wholly to a neighbour."""
    stalled: bool = False
    """The driver gave no answer for a while, so a high may have been missed."""
    no_load: bool = False
    total: int | None = None
    capacity: int | None = None
    """`total` less what the driver reserves for itself."""
    attribution: Attribution = "pid"
    error: str | None = None

    def brief(self) -> dict[str, object]:
        defaults = self._field_defaults
        return {
            name: value for name, value in zip(self._fields, self, strict=True) if value != defaults[name]
        }


@dataclass
class Stretch:
    share: Share = Share()  # noqa: RUF009
    power: float | None = None
    time: float = 0.0
    present_until: float = -math.inf
    shared_until: float = -math.inf
    _born: float = 0.0
    _own_max: int = 0
    _children_max: int = 0
    _ours_max: int = 0
    _others_max: int = 0
    _was_shared: bool = False
    _own_low: int | None = None
    _area: float = 0.0
    _energy: float = 0.0
    _base: tuple[int, float] = (0, 0.0)
    _ticks: list[list[float]] = field(default_factory=list)

    def _advance(self, time: float) -> None:
        """Account for the present share up to `time`."""
        share, elapsed = self.share, max(0.0, time - self.time)
        self.time += elapsed
        self._area += (share.own + share.children - self._base[0]) * elapsed
        self._energy += ((self.power or 0.0) - self._base[1]) * elapsed
        self._own_max = max(self._own_max, share.own)
        self._children_max = max(self._children_max, share.children)
        self._ours_max = max(self._ours_max, share.own + share.children)
        self._others_max = max(self._others_max, share.others or 0)
        self._was_shared = self._was_shared or bool(share.shared)
        if share.own or share.children:
            self.present_until = self.time
        if share.shared is not False:
            self.shared_until = self.time
        if share.own and self.time - self._born > _CONTEXT_SETTLES:
            self._own_low = min(share.own, self._own_low or share.own)

    def update(self, time: float, share: Share) -> None:
        self._advance(time)
        if not self.share.own:
            self._born = self.time
        self.share = share

    def company(self, time: float) -> tuple[bool, bool]:
        """Whether ours, and whether others, were on the card in the time that a load reading covers."""
        self._advance(time)
        return time - self.present_until <= LOAD_LAG, time - self.shared_until <= LOAD_LAG

    def set_power(self, time: float, power: float | None) -> None:
        self._advance(time)
        self.power = power

    def add_tick(self, time: float, load: float | None) -> None:
        """`load` is None for a tick that the driver gave wholly to a neighbour.

        Only the first few ticks can fall before a span's start, so the rest are added up.
        """
        if len(self._ticks) <= _SINGLE_TICKS:
            self._ticks.append([round(time, 3), 0, 0, 0])
        tick = self._ticks[-1]
        tick[1:] = tick[1] + 1, tick[2] + (load or 0), tick[3] + (load is None)

    def cut(self, time: float) -> Reading:
        """The stretch so far. The next one starts here."""
        self._advance(time)
        reading = Reading(
            *self.share,
            own_max=self._own_max,
            children_max=self._children_max,
            ours_max=self._ours_max,
            others_max=self._others_max,
            was_shared=self._was_shared,
            own_low=self._own_low,
            area=round(self._area),
            power=self.power,
            energy=round(self._energy, 4),
            ticks=self._ticks or (),
        )
        self._base = self.share.own + self.share.children, self.power or 0.0
        self._own_max = self._children_max = self._ours_max = self._others_max = 0
        self._was_shared, self._own_low, self._area, self._energy, self._ticks = False, None, 0.0, 0.0, []
        return reading
