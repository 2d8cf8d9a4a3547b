"""Boils one GPU's samples down to one reading for each edge.

The sampler does so as the job runs. A reader does so for the last interval of a job that was killed.
"""

import math
from collections.abc import Collection, Mapping

from msgspec import Struct, field

from gpuprobe.accounting.edges import DriverReading, LoadTicks
from gpuprobe.driver import TICK

LOAD_LAG = 2 * TICK
"""A load reading covers one tick, which may have ended up to a tick ago."""

_CONTEXT_SETTLES = 0.3
"""A new context grows for about this long, and only then shows its size."""

_SINGLE_TICKS = 4
"""Only the first few ticks of an interval can fall before a span's start, so the rest are added up."""


class Share(Struct, frozen=True, gc=False):
    """Whose a GPU's memory is at one moment."""

    own: int = 0
    children: int = 0
    others: int | None = 0
    shared: bool | None = False


def split(rows: Mapping[int, int | None], hidden: int, own: int | None, children: Collection[int]) -> Share:
    """Sort a process list by owner. The job's rows without a size count as nothing."""
    own_size = children_size = 0
    others = []
    for pid, size in rows.items():
        if pid == own:
            own_size = size or 0
        elif pid in children:
            children_size += size or 0
        else:
            others.append(size)
    others_size = None if None in others else sum(filter(None, others)) + hidden
    return Share(own_size, children_size, others_size, shared=bool(others or hidden))


class _Sums(Struct):
    """What has been seen since the previous reading."""

    footprint_before: int = 0
    power_before: float = 0.0
    own_max: int = 0
    children_max: int = 0
    job_max: int = 0
    others_max: int = 0
    was_shared: bool = False
    own_low: int | None = None
    area: float = 0.0
    energy: float = 0.0
    ticks: list[LoadTicks] = field(default_factory=list)


class SampleTotals:
    """One GPU's highs and sums since the previous reading, for one answer to which PID is the job's."""

    def __init__(self) -> None:
        self.share = Share()
        self._power: float | None = None
        self._time = 0.0
        self._context_made = 0.0
        self._job_seen = self._others_seen = -math.inf
        self._sums = _Sums()

    def _advance(self, time: float) -> None:
        """Account for the present share up to `time`."""
        share, sums = self.share, self._sums
        elapsed = max(0.0, time - self._time)
        footprint = share.own + share.children
        self._time += elapsed
        sums.area += (footprint - sums.footprint_before) * elapsed
        sums.energy += ((self._power or 0.0) - sums.power_before) * elapsed
        sums.own_max = max(sums.own_max, share.own)
        sums.children_max = max(sums.children_max, share.children)
        sums.job_max = max(sums.job_max, footprint)
        sums.others_max = max(sums.others_max, share.others or 0)
        sums.was_shared |= bool(share.shared)
        if footprint:
            self._job_seen = self._time
        if share.shared is not False:
            self._others_seen = self._time
        if share.own and self._time - self._context_made > _CONTEXT_SETTLES:
            sums.own_low = min(share.own, sums.own_low or share.own)

    def update(self, time: float, share: Share) -> None:
        """Take a sample of memory."""
        self._advance(time)
        if not self.share.own:
            self._context_made = self._time
        self.share = share

    def set_power(self, time: float, power: float | None) -> None:
        """Take a reading of watts."""
        self._advance(time)
        self._power = power

    def company(self, time: float) -> tuple[bool, bool]:
        """Whether the job, and whether others, were on the GPU in the time that a load reading covers."""
        self._advance(time)
        return time - self._job_seen <= LOAD_LAG, time - self._others_seen <= LOAD_LAG

    def add_tick(self, time: float, load: float | None) -> None:
        """Take a reading of the job's load. It is None if the driver gave it wholly to a neighbour."""
        ticks = self._sums.ticks
        last = ticks.pop() if len(ticks) > _SINGLE_TICKS else LoadTicks(round(time, 3), 0, 0, 0)
        ticks.append(
            LoadTicks(last.time, last.count + 1, last.load + (load or 0), last.unseen + (load is None))
        )

    def cut(self, time: float) -> DriverReading:
        """The reading for an edge. The next one's highs start here."""
        self._advance(time)
        share, sums = self.share, self._sums
        self._sums = _Sums(share.own + share.children, self._power or 0.0)
        return DriverReading(
            own=share.own,
            children=share.children,
            others=share.others,
            shared=share.shared,
            own_max=sums.own_max,
            children_max=sums.children_max,
            job_max=sums.job_max,
            others_max=sums.others_max,
            was_shared=sums.was_shared,
            own_low=sums.own_low,
            area=round(sums.area) or 0.0,
            power=self._power,
            energy=round(sums.energy, 4) or 0.0,
            ticks=sums.ticks or (),
        )
