"""What earlier runs showed of each test's size and time. It lives in pytest's cache."""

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
    context: int = _USUAL_CONTEXT

    def size(self, test: str, fixtures: Iterable[str] = ()) -> int:
        """What a test needs, with the wider fixtures that it will have to set up. 0 if unknown."""
        return self.sizes.get(test, 0) + sum(self.fixtures.get(fixture, 0) for fixture in fixtures)

    def updated(self, newer: "History") -> "History":
        context = self.context if newer.context == _USUAL_CONTEXT else newer.context
        return History(
            self.sizes | newer.sizes, self.seconds | newer.seconds, self.fixtures | newer.fixtures, context
        )

    @classmethod
    def load(cls, config: pytest.Config) -> "History":
        cache = internals.early_cache(config)
        try:
            stored = cls(**cache.get(_KEY, {})) if cache else cls()
            return cls(
                {test: int(size) for test, size in stored.sizes.items()},
                {test: float(seconds) for test, seconds in stored.seconds.items()},
                {fixture: int(size) for fixture, size in stored.fixtures.items()},
                int(stored.context),
            )
        except (TypeError, ValueError, AttributeError, OverflowError):  # it is only a cache
            return cls()

    def save(self, config: pytest.Config) -> None:
        if cache := internals.early_cache(config):
            cache.set(_KEY, vars(self))
