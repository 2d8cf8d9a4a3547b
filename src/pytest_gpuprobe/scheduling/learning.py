"""Adds what a run has measured to the history."""

from collections.abc import Iterable, Mapping

import pytest

from gpuprobe import Usage
from pytest_gpuprobe import figures, out_of_memory
from pytest_gpuprobe.keys import report_key
from pytest_gpuprobe.scheduling.history import USUAL_CONTEXT, History

NEVER_FITS = 2**60
"""The size of a test that ran out of memory, which makes it run alone next time."""


def learn(passed: Mapping[str, Usage], fixtures: Mapping[str, Usage], starved: Iterable[str]) -> History:
    """The history that one run gives, from its tests that `passed` and its wider `fixtures`, each by key.

    A test that failed says nothing of its size, unless it is among those `starved` of memory.
    """
    sizes = _known_sizes(passed)
    return History(
        sizes=sizes | dict.fromkeys(starved, NEVER_FITS),
        seconds={test: round(passed[test].duration, 4) for test in sizes},
        fixtures=_known_sizes(fixtures),
        resident={test: passed[test].start or 0 for test in sizes},
        context=_context_size(passed[test] for test in sizes),
    )


def _known_sizes(usages: Mapping[str, Usage]) -> dict[str, int]:
    return {key: usage.added for key, usage in usages.items() if usage.added is not None}


def _context_size(usages: Iterable[Usage]) -> int:
    """Caches count in a footprint too, so the least overhead is the nearest to a bare context."""
    return min(filter(None, map(figures.overhead, usages)), default=USUAL_CONTEXT)


class HistoryWriter:
    """In the controller, keeps this run's sizes and times for the next run's scheduling."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._starved: set[str] = set()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Note a test that failed for lack of GPU memory."""
        if report.failed and out_of_memory.is_marked(report):
            self._starved.add(report_key(report))

    def remember(self, passed: Mapping[str, Usage], fixtures: Mapping[str, Usage]) -> None:
        """Save what `learn` makes of these. A run that never used a GPU saves nothing."""
        new = learn(passed, fixtures, self._starved)
        if any(new.sizes.values()) or any(new.fixtures.values()):
            History.load(self._config).updated(new).save(self._config)
