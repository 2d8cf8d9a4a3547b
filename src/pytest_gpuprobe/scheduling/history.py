"""What earlier runs showed of each test's size and time. It lives in pytest's cache."""

import warnings
from collections.abc import Iterable
from typing import Annotated

import msgspec
import pytest

from gpuprobe.units import MIB
from pytest_gpuprobe import internals

USUAL_CONTEXT = 768 * MIB
"""A guess at a CUDA context's size, for use until one has been measured."""
_CACHE_KEY = "gpuprobe/history"


class History(msgspec.Struct, frozen=True):
    """The sizes, in bytes, and times that scheduling goes by."""

    sizes: dict[str, int] = msgspec.field(default_factory=dict)
    """`added`, by test."""
    seconds: dict[str, float] = msgspec.field(default_factory=dict)
    fixtures: dict[str, int] = msgspec.field(default_factory=dict)
    """`added`, by wider fixture."""
    resident: dict[str, int] = msgspec.field(default_factory=dict)
    """What a worker had in use when it began each test: its wider fixtures, as a rule."""
    context: Annotated[int, msgspec.Meta(ge=1)] = USUAL_CONTEXT

    def size(self, test: str, fixtures: Iterable[str] = ()) -> int:
        """What a test needs, with the wider fixtures that it will have to set up. 0 if unknown."""
        return self.sizes.get(test, 0) + sum(self.fixtures.get(fixture, 0) for fixture in fixtures)

    def updated(self, newer: "History") -> "History":
        """This history, with whatever `newer` knows in place of its own figures."""
        return History(
            sizes=self.sizes | newer.sizes,
            seconds=self.seconds | newer.seconds,
            fixtures=self.fixtures | newer.fixtures,
            resident=self.resident | newer.resident,
            context=self.context if newer.context == USUAL_CONTEXT else newer.context,
        )

    def most_workers(self, tests: Iterable[str], free: int) -> int | None:
        """How many workers a GPU can have, if each test must fit while the others idle with their fixtures.

        None if no test is known to fit even alone.
        """
        room = free - self.context
        most_needed = most_resident = 0
        for test in tests:
            resident = self.resident.get(test, 0)
            if test in self.sizes and 0 < self.sizes[test] + resident <= room:
                most_needed = max(most_needed, self.sizes[test] + resident)
                most_resident = max(most_resident, resident)
        if not most_needed:
            return None
        idle_worker = self.context + most_resident
        return 1 + (room - most_needed) // idle_worker

    @classmethod
    def load(cls, config: pytest.Config) -> "History":
        """The history in pytest's cache. It is only a cache, so a damaged one counts as empty."""
        cache = internals.early_cache(config)
        if cache is None:
            return cls()
        try:
            return msgspec.convert(cache.get(_CACHE_KEY, {}), cls)
        except (msgspec.ValidationError, UnicodeError):
            return cls()

    def save(self, config: pytest.Config) -> None:
        """Replace the history in pytest's cache."""
        if cache := internals.early_cache(config):
            with warnings.catch_warnings():  # pytest has its own say about a cache that cannot be written
                warnings.simplefilter("ignore", pytest.PytestCacheWarning)
                cache.set(_CACHE_KEY, msgspec.to_builtins(self))
