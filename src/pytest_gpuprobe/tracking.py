"""Puts spans around each test, its three phases, and the fixtures that outlive it."""

import os
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from typing import Any

import pytest

from gpuprobe import RecordingError, Usage
from gpuprobe.accounting import combine
from gpuprobe.measuring import Recorder, RecordingFile, Span, Tags, edge, inner_edge
from pytest_gpuprobe import internals
from pytest_gpuprobe.garbage import Collector
from pytest_gpuprobe.keys import fixture_key, test_key

_LINGER_STEPS, _LINGER_STEP = 5, 0.05
"""The driver lists a killed child's memory for some 150 ms more."""


def left_memory(usage: Usage) -> bool:
    return any((card.kept or 0) > 0 for card in usage.devices.values())


@dataclass
class Attempt:
    """One run of a test."""

    item: pytest.Item
    span: Span
    phases: list[Span]
    since: float
    """The time from which new processes are the test's own, not a wider fixture's."""
    failures: list[pytest.ExceptionInfo[BaseException]] = field(default_factory=list)
    called: bool = False
    passed: bool = True
    """No phase or subtest has failed or been skipped."""
    out_of_memory: bool = False
    other_failure: bool = False
    failed_fixtures: list[tuple[pytest.FixtureDef[Any], Any]] = field(default_factory=list)
    has_fixtures: bool = False
    """Without any of its own, a test's set-up and teardown run no code that is worth a fresh reading."""
    ended: bool = False

    def before_teardown(self) -> Usage:
        """Worked out anew, since teardown may show that what passed for a new context was the test's."""
        return combine((phase.revised() for phase in self.phases if phase.name != "teardown"), "then")


class Tracker:
    def __init__(self, file: RecordingFile | None, worker: str | None, *, phases: bool, leaks: bool) -> None:
        self._collector = Collector(thorough=leaks)
        self.attempt: Attempt | None = None
        """The running test, or the last one."""
        self.again = False
        """The test is running only to confirm a finding."""
        self.fixtures: dict[pytest.FixtureDef[Any], tuple[Span, Usage]] = {}
        """The wider fixtures that are set up, and what their set-up did."""
        self.kept_by_test: dict[str, Counter[str]] = defaultdict(Counter)
        """By UUID, the bytes that each test has left."""
        self.on_failure: Callable[[Attempt, pytest.CallInfo[None], pytest.TestReport], None] = lambda *_: None
        """Called while the failure's frames still hold their memory."""
        self._file, self._worker, self._phases = file, worker, phases
        self._running: list[list[Span]] = []
        """A stack. A wider fixture pauses the test, or the fixture that asked for it."""
        self._whole = Span("", "run", recorded=False)
        self._recorder: Recorder | None = None
        self._start()

    def _start(self) -> None:
        self._pid = os.getpid()
        if self._file:
            self._recorder = Recorder(self._file, label=self._worker).start()
        else:
            edge(begin=[self._whole])

    def stop(self) -> None:
        self._end_attempt()
        edge(end=[self._whole])
        if self._recorder:
            self._recorder.stop()

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_sessionfinish(self) -> Generator[None, object, object]:
        try:
            return (yield)
        finally:
            self.stop()

    def _rejoin_after_fork(self) -> None:
        """pytest-forked runs each test in a child, which needs a sampler of its own."""
        self._whole, self._running, self.attempt = Span("", "run", recorded=False), [], None
        try:
            self._file = self._file and RecordingFile(self._file.address, existing=True)
        except RecordingError:
            self._file = None
        self._start()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, None, None]:
        if os.getpid() != self._pid:
            self._rejoin_after_fork()
        self._end_attempt()
        self._collector.start_test()
        span = (
            Span(test_key(item), "test", tags=Tags(again=True))
            if self.again
            else Span(test_key(item), "test")
        )
        self.attempt = Attempt(item, span, [Span("setup", "phase")] if self._phases else [], time.monotonic())
        self.attempt.has_fixtures = type(item) is not pytest.Function  # other kinds may set up in other ways
        self._running = [[span, *self.attempt.phases]]
        edge(begin=self._running[0], quick=True)
        return (yield)

    def _next_phase(self, name: str) -> None:
        if not (attempt := self.attempt) or attempt.ended:
            return
        attempt.called |= name == "call"
        needs_reading = attempt.has_fixtures or (self._phases and name == "teardown")
        if self._phases:
            attempt.phases.append(Span(name, "phase"))
            self._running = [[attempt.span, attempt.phases[-1]]]
            edge(end=attempt.phases[-2:-1], begin=attempt.phases[-1:], quick=not needs_reading)
        elif needs_reading:
            inner_edge()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self) -> None:
        self._next_phase("call")

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self) -> None:
        self._next_phase("teardown")

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if (attempt := self.attempt) and attempt.item is item and not attempt.ended:
            attempt.passed &= report.passed
            if report.failed:
                self.on_failure(attempt, call, report)
            if call.excinfo:
                attempt.failures.append(call.excinfo)
            if call.when == "teardown":  # only now has every other plugin finished with the test's values
                if not (attempt.failures or attempt.span.eventful):
                    just_read = self._phases and not attempt.has_fixtures
                    edge(end=[*attempt.phases[-1:], attempt.span], quick=just_read, unless_kept=True)
                if not attempt.span.ended:
                    self.settle()
                self._end_attempt()
        if attempt and attempt.span.name != item.nodeid:
            vars(report)["gpu_key"] = attempt.span.name
        return report

    def settle(self) -> None:
        """If a test that has been torn down left memory, free what is only pytest's references or garbage."""
        if (attempt := self.attempt) is None or not _may_have_left(attempt.span.usage):
            return
        internals.drop_test_values(attempt.item)
        while attempt.failures:
            internals.drop_frames(attempt.failures.pop())
        self._collector.after_test(lambda: _may_have_left(attempt.span.usage))
        _wait_for_children(attempt.span)

    def _end_attempt(self) -> None:
        if (attempt := self.attempt) and not attempt.ended:
            attempt.ended, self._running = True, []
            attempt.failures.clear()
            if not attempt.span.ended:
                edge(end=[*attempt.phases[-1:], attempt.span], quick=True)
            if attempt.span.eventful and left_memory(attempt.span.usage):
                for uuid, card in attempt.span.usage.devices.items():
                    self.kept_by_test[uuid][attempt.span.name] += card.kept or 0

    def kept_by_fixtures(self, uuid: str, item: pytest.Item | None = None) -> list[tuple[str, int]]:
        """Names and bytes of the wider fixtures that are set up; with an `item`, of those that it uses."""
        return [
            (span.name, usage.devices[uuid].kept or 0)
            for fixture, (span, usage) in self.fixtures.items()
            if uuid in usage.devices and (item is None or fixture in internals.fixture_definitions(item))
        ]

    def _enter(self, span: Span, *, first: bool) -> None:
        outer = self._running[-1] if self._running else []
        self._running.append([span])
        edge(pause=outer, begin=[span] if first else [], resume=[] if first else [span])

    def _leave(self, span: Span, *, last: bool) -> None:
        if [span] in self._running:
            self._running.remove([span])
        outer = self._running[-1] if self._running else []
        edge(end=[span] if last else [], pause=[] if last else [span], resume=outer)

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(
        self, fixturedef: pytest.FixtureDef[Any], request: Any
    ) -> Generator[None, object, object]:
        if internals.is_parameter(fixturedef):
            return (yield)
        if request.scope == "function":
            if self.attempt:
                self.attempt.has_fixtures = True
            return (yield)
        span = Span(fixturedef.argname, "fixture", tags=Tags(request.scope, fixture_key(fixturedef)))
        self._enter(span, first=True)
        try:
            return (yield)
        except BaseException:
            if self.attempt:
                self.attempt.failed_fixtures.append((fixturedef, request))
            raise
        finally:
            self._leave(span, last=False)
            self.fixtures[fixturedef] = span, span.usage
            # Finalizers run last to first: those of dependent fixtures, this one, then the fixture's own.
            request.addfinalizer(lambda: self._enter(span, first=False))
            if self.attempt:
                self.attempt.since = time.monotonic()

    @pytest.hookimpl(trylast=True)
    def pytest_fixture_post_finalizer(self, fixturedef: pytest.FixtureDef[Any]) -> None:
        if fixturedef in self.fixtures:
            span, _ = self.fixtures.pop(fixturedef)
            if _may_have_left(span.usage):
                internals.drop_fixture_value(fixturedef, self.attempt.item if self.attempt else None)
                if _may_have_left(span.usage):
                    self._collector.collect_all()
                _wait_for_children(span)
            self._leave(span, last=True)


def _may_have_left(usage: Usage) -> int:
    """Bytes. Memory that was made along with a context of unknown size passes for it until it is freed."""
    cards = usage.devices.values()
    return max([0, *((card.footprint if card.new_context else card.kept) or 0 for card in cards)])


def _wait_for_children(span: Span) -> None:
    for _ in range(_LINGER_STEPS):
        if any(card.kept_parts.children > 0 for card in span.usage.devices.values()):
            time.sleep(_LINGER_STEP)
