"""Puts spans around each test, its three phases, and the fixtures that outlive it."""

import os
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Generator
from typing import Any

import pytest

from gpuprobe import RecordingError, Usage
from gpuprobe._guard import Guard
from gpuprobe.measuring import Recorder, RecordingFile, Span, Tags, edge, glance, inner_edge, look_ahead
from pytest_gpuprobe import internals
from pytest_gpuprobe.attempt import Attempt
from pytest_gpuprobe.figures import left_memory, left_only_in_allocators, may_have_left
from pytest_gpuprobe.garbage import GarbageCollector, wait_for_dead_children
from pytest_gpuprobe.keys import set_report_key, test_key
from pytest_gpuprobe.wider_fixtures import WiderFixtures

OnFailure = Callable[[Attempt, pytest.CallInfo[None], pytest.TestReport], None]


class UsageTracker:
    """Measures every test that this process runs."""

    def __init__(self, file: RecordingFile | None, worker: str | None, *, phases: bool, leaks: bool) -> None:
        """With `phases`, set-up, call and teardown get spans. With `leaks`, garbage is sought harder."""
        self._file, self._worker, self._with_phases = file, worker, phases
        self._collector = GarbageCollector(thorough=leaks)
        self._recorder: Recorder | None = None
        self._tests_leave_memory = False
        """Whether any test has still had memory after its teardown, as a fixture's tensor does."""
        self.attempt: Attempt | None = None
        """The running test, or the last one."""
        self.again = False
        """The test is running only to confirm a finding."""
        self.fixtures = WiderFixtures(self._collector)
        self.kept_by_test: dict[str, Counter[str]] = defaultdict(Counter)
        """By UUID, the bytes that each test has left."""
        self.on_failure: OnFailure = lambda *_: None
        """Called while the failure's frames still hold their memory."""
        self._start()

    def _start(self) -> None:
        """Keep the sampler alive from test to test, by a recorder or else by a span around them all."""
        self._pid = os.getpid()
        self._whole_run = Span("", "run", recorded=False)
        if self._file:
            self._recorder = Recorder(self._file, label=self._worker).start()
        else:
            edge(begin=[self._whole_run])

    def stop(self) -> None:
        """End every span and the recording. A second call does no harm."""
        self._end_attempt()
        edge(end=[self._whole_run])
        if self._recorder:
            self._recorder.stop()

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_sessionfinish(self) -> Generator[None, object, object]:
        """Stop once the last fixtures are torn down, and before the report is made."""
        try:
            return (yield)
        finally:
            self.stop()

    def _restart_after_fork(self) -> None:
        """pytest-forked runs each test in a child, which needs a sampler of its own."""
        self.attempt = None
        try:
            self._file = self._file and RecordingFile(self._file.address, existing=True)
        except RecordingError:
            self._file = None
        self._start()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, None, None]:
        """Begin the test's span."""
        if os.getpid() != self._pid:
            self._restart_after_fork()
        self._end_attempt()
        # What a test left may have gone since, as pytest let go of it.
        left_nothing = self.attempt is not None and not self.attempt.span.may_have_kept
        self._collector.start_test()
        self.attempt = self._new_attempt(item)
        spans = [self.attempt.span, *self.attempt.phases]
        self.fixtures.set_test_spans(spans)
        edge(begin=spans, quick=True, just_read=left_nothing and not self._with_phases)
        return (yield)

    def _new_attempt(self, item: pytest.Item) -> Attempt:
        key = test_key(item)
        span = Span(key, "test", tags=Tags(again=True)) if self.again else Span(key, "test")
        phases = [Span("setup", "phase")] if self._with_phases else []
        sets_up_in_other_ways = type(item) is not pytest.Function
        return Attempt(item, span, phases, time.monotonic(), has_fixtures=sets_up_in_other_ways)

    def _running_attempt(self) -> Attempt | None:
        return None if self.attempt is None or self.attempt.ended else self.attempt

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self) -> None:
        """Go from set-up to the call."""
        if attempt := self._running_attempt():
            attempt.called = True
            self._next_phase(attempt, "call", needs_reading=attempt.has_fixtures)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self) -> None:
        """Go on to the teardown."""
        if attempt := self._running_attempt():
            self._next_phase(attempt, "teardown", needs_reading=attempt.has_fixtures or self._with_phases)

    def _next_phase(self, attempt: Attempt, name: str, *, needs_reading: bool) -> None:
        if self._with_phases:
            previous, phase = attempt.phases[-1], Span(name, "phase")
            attempt.phases.append(phase)
            self.fixtures.set_test_spans([attempt.span, phase])
            edge(end=[previous], begin=[phase], quick=not needs_reading)
        elif needs_reading:
            glance()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """Note how a phase went, and after the teardown end the test's span."""
        if call.when == "teardown":
            look_ahead()  # the sampler works while pytest makes the report
        report = yield
        attempt = self._running_attempt()
        if attempt and attempt.item is item:
            self._note_outcome(attempt, call, report)
            if call.when == "teardown":  # only now has every other plugin finished with the test's values
                self._after_teardown(attempt)
        if self.attempt and self.attempt.span.name != item.nodeid:
            set_report_key(report, self.attempt.span.name)
        return report

    def _note_outcome(self, attempt: Attempt, call: pytest.CallInfo[None], report: pytest.TestReport) -> None:
        if not report.passed:
            attempt.passed = False
        if report.failed:
            with Guard():
                self.on_failure(attempt, call, report)
        if call.excinfo:
            attempt.failures.append(call.excinfo)

    def _after_teardown(self, attempt: Attempt) -> None:
        if self._tests_leave_memory:
            internals.drop_arguments(attempt.item)  # now, which saves the reading that would find them
        if attempt.failures:
            inner_edge()
        else:
            # Most tests leave no memory, and their spans end here, on one reading.
            nothing_to_tear_down = self._with_phases and not attempt.has_fixtures
            edge(end=attempt.open_spans(), quick=nothing_to_tear_down, unless_kept=True)
        if not attempt.span.ended:
            usage = attempt.span.last_usage
            self._free_leftovers(attempt, usage)
            edge(end=attempt.open_spans(), quick=left_only_in_allocators(usage))
        self._end_attempt()

    def free_leftovers(self) -> None:
        """If a test that has been torn down left memory, free what only pytest or garbage keeps."""
        if self.attempt:
            self._free_leftovers(self.attempt, self.attempt.span.usage)

    def _free_leftovers(self, attempt: Attempt, usage: Usage) -> None:
        left = may_have_left(usage)
        if not left:
            return
        self._tests_leave_memory = True
        internals.drop_test_values(attempt.item)
        while attempt.failures:
            internals.drop_frames(attempt.failures.pop())
        self._collector.after_test(attempt.span, left)
        if not left_only_in_allocators(usage):
            wait_for_dead_children(attempt.span)

    def _end_attempt(self) -> None:
        attempt = self._running_attempt()
        if attempt is None:
            return
        attempt.ended = True
        attempt.failures.clear()
        self.fixtures.set_test_spans([])
        if not attempt.span.ended:
            edge(end=attempt.open_spans(), quick=True)
        if attempt.span.may_have_kept and left_memory(attempt.span.usage):
            for uuid, gpu in attempt.span.usage.devices.items():
                self.kept_by_test[uuid][attempt.span.name] += gpu.kept or 0

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(
        self, fixturedef: pytest.FixtureDef[Any], request: Any
    ) -> Generator[None, object, object]:
        """Measure a wider fixture's set-up apart from the test. Any other fixture is part of the test."""
        if internals.is_parameter(fixturedef):
            return (yield)
        if request.scope == "function":
            if self.attempt:
                self.attempt.has_fixtures = True
            return (yield)
        span = self.fixtures.begin_setup(fixturedef, request)
        try:
            return (yield)
        except BaseException:
            if self.attempt:
                self.attempt.failed_fixtures.append((fixturedef, request))
            raise
        finally:
            self.fixtures.end_setup(fixturedef, request, span)
            if self.attempt:
                self.attempt.since = time.monotonic()

    @pytest.hookimpl(trylast=True)
    def pytest_fixture_post_finalizer(self, fixturedef: pytest.FixtureDef[Any]) -> None:
        """End a wider fixture's span."""
        self.fixtures.end_teardown(fixturedef, self.attempt.item if self.attempt else None)
