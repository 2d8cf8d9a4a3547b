"""Measures the fixtures that outlive a test, and keeps their memory out of every test's figures."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import pytest

from gpuprobe import Usage
from gpuprobe.measuring import Span, Tags, edge
from pytest_gpuprobe import internals
from pytest_gpuprobe.figures import may_have_left
from pytest_gpuprobe.garbage import GarbageCollector, wait_for_dead_children
from pytest_gpuprobe.keys import fixture_key


class _LiveFixture(NamedTuple):
    """A wider fixture that is set up."""

    span: Span
    setup: Usage


class WiderFixtures:
    """Gives each wider fixture a span with two windows: its set-up and its teardown.

    During each, whatever was running is paused: the test, or the fixture that asked for this one.
    """

    def __init__(self, collector: GarbageCollector) -> None:
        self._collector = collector
        self._live: dict[pytest.FixtureDef[Any], _LiveFixture] = {}
        self._stack: list[list[Span]] = []
        """The last entry is running, and the rest are paused."""

    def set_test_spans(self, spans: list[Span]) -> None:
        """Name the spans that the next fixture will pause. Between tests there are none."""
        self._stack = [spans]

    def begin_setup(self, fixture: pytest.FixtureDef[Any], request: Any) -> Span:
        """Begin a fixture's span."""
        span = Span(fixture.argname, "fixture", tags=Tags(request.scope, fixture_key(fixture)))
        edge(pause=self._push(span), begin=[span])
        return span

    def end_setup(self, fixture: pytest.FixtureDef[Any], request: Any, span: Span) -> None:
        """Pause a fixture's span until its teardown."""
        edge(pause=[span], resume=self._pop(span))
        self._live[fixture] = _LiveFixture(span, span.usage)
        # Finalizers run last to first: those of dependent fixtures, this one, then the fixture's own.
        request.addfinalizer(lambda: edge(pause=self._push(span), resume=[span]))

    def end_teardown(self, fixture: pytest.FixtureDef[Any], item: pytest.Item | None) -> None:
        """If this was a wider fixture, free what only pytest or garbage keeps of it, and end its span."""
        if fixture not in self._live:
            return
        span = self._live.pop(fixture).span
        if may_have_left(span.usage):
            internals.drop_fixture_value(fixture, item)
            if may_have_left(span.usage):
                self._collector.collect_all()
            wait_for_dead_children(span)
        edge(end=[span], resume=self._pop(span))

    def kept(self, uuid: str, item: pytest.Item | None = None) -> list[tuple[str, int]]:
        """Names and bytes of those that are set up on a GPU; with an `item`, only of those that it uses."""
        return [
            (span.name, setup.devices[uuid].kept or 0)
            for fixture, (span, setup) in self._live.items()
            if uuid in setup.devices and (item is None or fixture in internals.fixture_definitions(item))
        ]

    def _running(self) -> Sequence[Span]:
        return self._stack[-1] if self._stack else []

    def _push(self, span: Span) -> Sequence[Span]:
        """Returns the spans to pause."""
        outer = self._running()
        self._stack.append([span])
        return outer

    def _pop(self, span: Span) -> Sequence[Span]:
        """Returns the spans to resume."""
        if [span] in self._stack:
            self._stack.remove([span])
        return self._running()
