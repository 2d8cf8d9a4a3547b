"""What earlier runs showed of each test's size and time. It lives in pytest's cache."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field

import pytest

from pytest_gpuprobe import internals

_KEY = "gpuprobe/history"
_USUAL_CONTEXT = 768 * 2**20


@dataclass(frozen=True)
class History:
    sizes: dict[str, int] = field(default_factory=dict)
    """`added`, by test."""
    seconds: dict[str, float] = field(default_factory=dict)
    fixtures: dict[str, int] = field(default_factory=dict)
    resident: dict[str, int] = field(default_factory=dict)
    """What a worker had in use when it began each test: its wider fixtures, as a rule."""
    context: int = _USUAL_CONTEXT

    def size(self, test: str, fixtures: Iterable[str] = ()) -> int:
        """What a test needs, with the wider fixtures that it will have to set up. 0 if unknown."""
        return self.sizes.get(test, 0) + sum(self.fixtures.get(fixture, 0) for fixture in fixtures)

    def updated(self, newer: "History") -> "History":
        context = self.context if newer.context == _USUAL_CONTEXT else newer.context
        return History(
            self.sizes | newer.sizes,
            self.seconds | newer.seconds,
            self.fixtures | newer.fixtures,
            self.resident | newer.resident,
            context,
        )

    def most_workers(self, tests: Iterable[str], free: int) -> int | None:
        """How many workers a card can have, if each test must fit while the others idle with their fixtures.

        None if no test is known to fit even alone.
        """
        needs = [(self.sizes[test], self.resident.get(test, 0)) for test in tests if test in self.sizes]
        fitting = [(size, kept) for size, kept in needs if 0 < size + kept <= free - self.context]
        if not fitting:
            return None
        idle = self.context + max(kept for _, kept in fitting)
        return 1 + (free - self.context - max(map(sum, fitting))) // idle

    @classmethod
    def load(cls, config: pytest.Config) -> "History":
        cache = internals.early_cache(config)
        try:
            stored = cls(**cache.get(_KEY, {})) if cache else cls()
            return cls(
                {test: int(size) for test, size in stored.sizes.items()},
                {test: float(seconds) for test, seconds in stored.seconds.items()},
                {fixture: int(size) for fixture, size in stored.fixtures.items()},
                {test: int(size) for test, size in stored.resident.items()},
                max(1, int(stored.context)),
            )
        except (TypeError, ValueError, AttributeError, OverflowError):  # it is only a cache
            return cls()

    def save(self, config: pytest.Config) -> None:
        if cache := internals.early_cache(config):
            with warnings.catch_warnings():  # pytest has its own say about a cache that cannot be written
                warnings.simplefilter("ignore", pytest.PytestCacheWarning)
                cache.set(_KEY, vars(self))
