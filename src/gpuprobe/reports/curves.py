"""Readings thinned to a bounded number of points, without losing a spike or a gap. Pure."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from operator import mul, sub
from typing import NamedTuple

from gpuprobe.reports.readings import Loads, Memory, readings
from gpuprobe.reports.report import Report, ShownCard

_INTERVALS = 24_000
"""Shared between the cards."""
_MIN_INTERVALS = 500

Values = Sequence[float | None]
Summary = Callable[[Values, Sequence[float]], float | None]
"""One value for some that lasted so many seconds each."""


class Work(NamedTuple):
    """A card's load and power from `time` on."""

    time: float
    load: float | None
    our_load: float | None
    power: float | None


@dataclass(frozen=True)
class Curves:
    card: ShownCard
    memory: Sequence[Memory]
    work: Sequence[Work]

    @property
    def ours(self) -> bool:
        """Whether ours was on the card, or may have been."""
        return any(point.ours or (point.ours is None and point.used) for point in self.memory)


def mean(values: Values, seconds: Sequence[float]) -> float | None:
    if None in values:
        seconds = [each for each, value in zip(seconds, values, strict=True) if value is not None]
        values = [value for value in values if value is not None]
    whole = sum(seconds)
    return sum(map(mul, values, seconds)) / whole if whole else highest(values, seconds)


def highest(values: Values, seconds: Sequence[float] = ()) -> float | None:
    return max((value for value in values if value is not None), default=None)


def _telling(points: Sequence[Memory]) -> list[Memory]:
    """Of one interval: the card's and our highest points, the lowest or a gap, and the last."""
    if len(points) <= 2:
        return list(points)
    used = [-1 if point.used is None else point.used for point in points]
    ours = [point.ours or 0 for point in points]
    chosen = {used.index(max(used)), ours.index(max(ours)), used.index(min(used)), len(points) - 1}
    return [points[index] for index in sorted(chosen)]


class _Thinner:
    """One card's points, interval by interval."""

    def __init__(self, begin: float, width: float, summary: Summary) -> None:
        self._begin, self._width, self._summary = begin, width, summary
        self.memory: list[Memory] = []
        self.work: list[Work] = []
        self._points: list[Memory] = []
        self._times: list[float] = []
        self._loads: list[Loads] = []
        self._points_until = self._loads_until = -math.inf

    def _interval_end(self, time: float) -> float:
        return self._begin + (max(0.0, time - self._begin) // self._width + 1) * self._width

    def add_memory(self, point: Memory) -> None:
        if point.time >= self._points_until:
            self.memory += _telling(self._points)
            self._points, self._points_until = [], self._interval_end(point.time)
        self._points.append(point)

    def add_loads(self, time: float, loads: Loads) -> None:
        if time >= self._loads_until:
            self._sum_up(time)
            self._loads_until = self._interval_end(time)
        if loads[1] is None and loads[3] is None:  # a gap is never averaged away
            self._sum_up(time)
            self.work.append(Work(time, None, None, None))
        else:
            self._times.append(time)
            self._loads.append(loads)

    def _sum_up(self, now: float) -> None:
        times, loads = self._times, self._loads
        self._times, self._loads = [], []
        if len(loads) == 1:
            self.work.append(Work(times[0], *loads[0][1:]))
        elif loads:
            lasting = now - times[-1] > self._width
            seconds = list(map(sub, [*times[1:], self._loads_until if lasting else now], times))
            _, *columns = zip(*loads, strict=True)
            self.work.append(Work(times[0], *(self._summary(column, seconds) for column in columns)))
            if lasting:
                self.work.append(Work(self._loads_until, *loads[-1][1:]))

    def finish(self, end: float) -> None:
        self.memory += _telling(self._points)
        self._sum_up(end)


def resolution(report: Report) -> float:
    """Seconds in an interval, such that the curves' size is bounded however long the run."""
    return report.duration / max(_MIN_INTERVALS, _INTERVALS // max(2, len(report.cards)))


def curves(report: Report, width: float | None = None, summary: Summary = mean) -> list[Curves]:
    """Each card's curves, with at most a few points in each interval of `width` seconds."""
    width = width or resolution(report) or 1.0
    thinners = {uuid: _Thinner(report.extent[0], width, summary) for uuid in report.cards}
    for reading in readings(report):
        if isinstance(reading, Memory):
            thinners[reading.uuid].add_memory(reading)
        else:
            time = reading.time
            for loads in reading.cards:
                thinners[loads[0]].add_loads(time, loads)
    for thinner in thinners.values():
        thinner.finish(report.extent[1])
    return [Curves(report.cards[uuid], each.memory, each.work) for uuid, each in thinners.items()]


def of_interest(cards: Sequence[Curves]) -> Sequence[Curves]:
    """The cards that ours used or, if there are none, all."""
    return [card for card in cards if card.ours] or cards


def columns(
    steps: Iterable[tuple[float, float | None]],
    extent: tuple[float, float],
    count: int,
    summary: Summary = highest,
) -> list[float | None]:
    """A stepped curve, which ends at its last point, as one value for each of `count` equal intervals."""
    width = (extent[1] - extent[0]) / count or 1.0
    values: list[list[float | None]] = [[] for _ in range(count)]
    seconds: list[list[float]] = [[] for _ in range(count)]
    for (start, value), (end, _) in itertools.pairwise(
        (max(0.0, time - extent[0]), value) for time, value in steps
    ):
        first = min(count - 1, int(start / width))
        for index in range(first, max(first + 1, min(count, math.ceil(end / width)))):
            values[index].append(value)
            seconds[index].append(max(0.0, min(end, (index + 1) * width) - max(start, index * width)))
    return [summary(*column) for column in zip(values, seconds, strict=True)]
