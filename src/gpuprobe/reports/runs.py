"""What is kept of the spans of one row on one source. A stage can run millions of times, so it is little."""

from collections.abc import Iterable, Mapping

from gpuprobe.accounting import Repeats, Usage
from gpuprobe.recording import RecordedSpan, Source
from gpuprobe.reports.rows import RecordedAttempt

Band = tuple[float, float]
"""A start and an end on the time axis: one window, or several close ones that were joined."""

_MAX_BANDS = 20_000
"""Beyond this many bands that repeat a stage, close ones are joined."""


class Runs:
    """Every run of a stage or fixture, merged."""

    attempt = None

    def __init__(self, source: Source) -> None:
        self.source = source
        self.bands: list[Band] = []
        self.count = 0
        self.finished = True
        self.repeats = Repeats()

    def add(self, span: RecordedSpan) -> None:
        """Take one more run."""
        self.bands += span.windows
        self.count += 1
        self.finished &= span.finished
        self.repeats.add(span.tracked)

    def usage(self) -> Usage:
        """The largest memory, the time-weighted load and the summed time."""
        return self.repeats.usage()


class LastAttempt:
    """The run of a test that gave its outcome. Of all attempts in a recording, only this one counts."""

    __slots__ = ("attempt", "finished", "source")
    count = 1

    def __init__(self, span: RecordedSpan, phases: Mapping[str, RecordedSpan]) -> None:
        self.attempt = RecordedAttempt(span, phases)
        self.source, self.finished = span.source, span.finished

    def began_after(self, span: RecordedSpan) -> bool:
        """The order of reading does not tell, since an attempt that crashed its worker is read last."""
        return self.attempt.span.windows[0][0] > span.windows[0][0]

    def usage(self) -> Usage:
        """Its figures."""
        return self.attempt.span.usage


def joined(bands: Iterable[Band], within: float) -> list[Band]:
    """In order of time, and as one where they are at most `within` seconds apart."""
    result: list[Band] = []
    for start, end in sorted(bands):
        if result and start - result[-1][1] <= within:
            result[-1] = result[-1][0], max(end, result[-1][1])
        else:
            result.append((start, end))
    return result


class BandLimit:
    """Bounds the number of bands of stages that repeat, by joining ever more distant ones."""

    def __init__(self) -> None:
        self._repeated: list[Runs] = []
        self._count = 0
        self._within = 0.0005

    def note_repeat(self, runs: Runs) -> None:
        """Call it for each run of a stage but the first."""
        if runs.count == 2:
            self._repeated.append(runs)
        self._count += 1
        if self._count > _MAX_BANDS:
            self._join()
            while self._count > _MAX_BANDS // 2:
                self._within *= 2
                self._join()

    def _join(self) -> None:
        for runs in self._repeated:
            runs.bands = joined(runs.bands, self._within)
        self._count = sum(len(runs.bands) - 1 for runs in self._repeated)
