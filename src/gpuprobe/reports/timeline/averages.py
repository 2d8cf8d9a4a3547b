"""Ways to say many values of a stepped curve in one."""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from contextlib import suppress
from operator import mul, sub

Values = Sequence[float | None]
Average = Callable[[Values, Sequence[float] | None], float | None]
"""One value for some that lasted so many seconds each, or with no seconds, equally long."""


def highest(values: Values, seconds: Sequence[float] | None = None) -> float | None:
    """Of those that are known."""
    try:
        return max(values, default=None)  # type: ignore[type-var]
    except TypeError:  # some are unknown, which is rare, and slow to look for
        return max((value for value in values if value is not None), default=None)


def mean(values: Values, seconds: Sequence[float] | None) -> float | None:
    """Of those that are known, weighted by time."""
    if seconds is None:
        with suppress(TypeError):
            return sum(values) / len(values)  # type: ignore[arg-type]
        seconds = [1.0] * len(values)
    try:
        weighted: float = sum(map(mul, values, seconds))
    except TypeError:
        known = [index for index, value in enumerate(values) if value is not None]
        return mean([values[index] for index in known], [seconds[index] for index in known])
    whole = sum(seconds)
    return weighted / whole if whole else highest(values)


def resampled(
    times: Sequence[float],
    values: Values,
    extent: tuple[float, float],
    count: int,
    average: Average = highest,
) -> list[float | None]:
    """A stepped curve, which ends at its last point, as one value for each of `count` equal slots."""
    width = (extent[1] - extent[0]) / count or 1.0
    moments = [time - extent[0] if time > extent[0] else 0.0 for time in times]
    result = []
    for slot in range(count):
        begin, end = slot * width, (slot + 1) * width
        first, stop = _steps_within(moments, begin, math.inf if slot == count - 1 else end)
        bounds = moments[first : stop + 1]
        if first < stop:
            bounds[0], bounds[-1] = max(bounds[0], begin), min(bounds[-1], end)
        result.append(average(values[first:stop], list(map(sub, bounds[1:], bounds))))
    return result


def _steps_within(moments: Sequence[float], begin: float, end: float) -> tuple[int, int]:
    """The range of the steps that begin in a slot, and of the one that lasts into it."""
    first = bisect_left(moments, begin)
    if 0 < first < len(moments) and moments[first] > begin:
        first -= 1
    return first, max(first, min(bisect_left(moments, end), len(moments) - 1))
