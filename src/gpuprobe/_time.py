"""Our clocks, and a budget for readings that are unlikely to say anything new."""

import time
from functools import partial

# Bound now and wrapped, so that a suite which freezes or mocks the clock does not stop ours.
now = partial(time.monotonic)
wall_clock = partial(time.time)

_SHARE = 0.01
_BURST = 0.02


class TimeBudget:
    """Allows 1% of the time, and 20 ms at once after a quiet spell."""

    def __init__(self, time: float) -> None:
        self._seconds, self._time = _BURST, time

    def allows(self, time: float) -> bool:
        """Whether there is any left."""
        self._seconds = min(_BURST, self._seconds + (time - self._time) * _SHARE)
        self._time = time
        return self._seconds > 0

    def spend(self, seconds: float) -> None:
        """Take note of time that was used."""
        self._seconds = max(-_BURST, self._seconds - seconds)
