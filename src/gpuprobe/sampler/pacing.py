"""When the sampler polls."""

import math
import statistics

from gpuprobe.driver import TICK
from gpuprobe.sampler.messages import INTERVAL

_POLL_BUDGET = 0.025
"""The share of a core for polling at the default interval. Beyond it, polls are spaced out."""
_LINGER = 1.0
"""Polling goes on for this long after the last span, since waking costs more than an edge."""


def pace_for(interval: float, poll_cost: float) -> float:
    """Seconds between polls that each take `poll_cost` of CPU. Whoever asks for more samples allows more."""
    budget = _POLL_BUDGET * max(1, INTERVAL / interval)
    return max(interval, min(poll_cost / budget, TICK / 2))


class Pacer:
    """Keeps the times of the next poll and the next tick."""

    def __init__(self, time: float) -> None:
        self.next_poll, self.next_tick = time, time + TICK
        self.rest_from = math.inf
        self._interval = self._pace = INTERVAL
        self._poll_costs: list[float] = []

    def set_interval(self, interval: float) -> None:
        """Poll this often, if the budget allows."""
        self._interval = self._pace = interval

    def note_cost(self, seconds: float) -> None:
        """Take the CPU time of one poll."""
        self._poll_costs.append(seconds)

    def polled(self, time: float) -> None:
        """Set the next poll. One that is late is not made up for."""
        self.next_poll = max(self.next_poll + self._pace, time + self._pace / 2)

    def ticked(self, time: float) -> None:
        """Set the next tick, and the pace until then."""
        self.next_tick = max(self.next_tick + TICK, time + TICK / 2)
        if self._poll_costs:
            self._pace = pace_for(self._interval, statistics.median(self._poll_costs))
            self._poll_costs.clear()

    def rest_after(self, time: float) -> None:
        """No span is open from `time` on."""
        self.rest_from = time + _LINGER

    def stay_awake(self) -> None:
        """A span is open."""
        self.rest_from = math.inf
