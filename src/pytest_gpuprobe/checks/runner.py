"""Runs a test under its checks, and once more if it was crowded out or its figures are in doubt.

A test's reports are held back until it has been torn down and judged. The protocol is wrapped rather than
replaced, so pytest-rerunfailures and the like still own it.
"""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Protocol

import pytest

from pytest_gpuprobe import figures, internals, out_of_memory
from pytest_gpuprobe.attempt import Attempt
from pytest_gpuprobe.checks import findings, second_run
from pytest_gpuprobe.checks.findings import Check, Finding
from pytest_gpuprobe.tracking import UsageTracker

_RETRIED = Finding("memory", "ran out of GPU memory beside other workers, and ran again alone", "note")


class Isolation(Protocol):
    """Can keep other workers off the running test's GPUs."""

    @property
    def alone(self) -> bool:
        """Whether they are kept off already."""

    def isolate(self, item: pytest.Item) -> None:
        """Wait until no worker of any run has a test on the GPUs, and keep it so."""


@dataclass
class _ProtocolPass:
    """One pass through pytest's protocol. Another plugin's reruns within it leave their last attempt."""

    publish: Callable[..., object] | None
    """Takes the reports. None for a pass that supplies only figures."""
    checks: Sequence[Check] = ()
    may_retry: bool = False
    held: list[pytest.TestReport] = field(default_factory=list)
    attempt: Attempt | None = None
    kept_wider: bool = False
    """The wider fixtures were due for teardown, and were kept for another pass."""
    wider_failed: bool = False

    def hold(self, report: pytest.TestReport) -> None:
        """Hold a report back, but let out a failure that will stand, for `-x`, fixtures and a crash."""
        if vars(report)["outcome"] == "rerun":  # the subtests of that attempt no longer count
            self.held = [each for each in self.held if type(each) is pytest.TestReport]
        self.held.append(report)
        if report.failed and report.when != "teardown" and not self._may_change(report):
            self.release(len(self.held))

    def _may_change(self, report: pytest.TestReport) -> bool:
        if self.may_retry and out_of_memory.is_marked(report):
            return True
        return findings.xfail_reason(report) is not None

    def release(self, count: int) -> None:
        """Let out the first `count` reports."""
        if self.publish:
            reports, self.held = self.held[:count], self.held[count:]
            for report in reports:
                self.publish(report=report)

    def was_crowded_out(self, attempt: Attempt) -> bool:
        """Whether the test failed only for lack of memory, which others may have held."""
        only_memory = attempt.out_of_memory and not attempt.other_failure
        return self.may_retry and only_memory and attempt.span.usage.shared is not False

    def was_skipped(self) -> bool:
        """Whether the test was skipped before its call."""
        return any(report.when == "setup" and report.skipped for report in self.held)


class CheckRunner:
    """Applies the checks to each test, and runs it again where that is due."""

    def __init__(self, tracker: UsageTracker, checks: Sequence[Check], isolation: Isolation | None) -> None:
        """With `isolation`, a test that runs out of memory beside other workers runs once more alone."""
        self._tracker, self._checks, self._isolation = tracker, checks, isolation
        self._item: pytest.Item | None = None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> Generator[None, object, object]:
        """Run the test, judge it, and only then let its reports out."""
        checks = [check for check in self._checks if check.applies(item)]
        is_repeat = self._item is item
        if is_repeat or not (checks or self._isolation):
            return (yield)
        self._item, rewind, hooks = item, internals.Rewind(item), item.ihook
        may_retry = self._isolation is not None and not self._isolation.alone
        run = _ProtocolPass(hooks.pytest_runtest_logreport, checks, may_retry)
        found: list[Finding] = []

        def run_again(new: _ProtocolPass) -> _ProtocolPass:
            self._tracker.again = new.publish is None
            with rewind(keep_outcome=new.publish is None), self._held_back(item, new, repeat=True):
                item.config.hook.pytest_runtest_protocol(item=item, nextitem=nextitem)
            return new

        try:
            with self._held_back(item, run, repeat=False):
                result = yield
            if self._isolation and run.attempt and run.was_crowded_out(run.attempt):
                _forget_fixture_errors(run.attempt)
                self._isolation.isolate(item)
                run = run_again(_ProtocolPass(run.publish, checks))
                found.append(_RETRIED)
            found += _confirm_and_judge(item, run, run_again)
            return result
        finally:
            self._item, self._tracker.again = None, False
            findings.attach(item, run.held, found)
            _release_reports(item, run)
            hooks.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)

    @contextmanager
    def _held_back(self, item: pytest.Item, run: _ProtocolPass, *, repeat: bool) -> Iterator[None]:
        """Wrap one pass, whose reports and attempt go to `run`."""
        hooks: dict[str, Callable[..., object]] = {
            "pytest_runtest_logreport": run.hold,
            "pytest_runtest_logfinish": _ignore,
        }
        if repeat:
            hooks["pytest_runtest_logstart"] = _ignore
        if run.publish is None:
            hooks["pytest_exception_interact"] = _ignore

        def decide(tear_down: Callable[[], None]) -> None:
            """A second run must meet the same wider fixtures, or their caches would fill again like leaks."""
            run.kept_wider = self._will_run_again(item, run)
            if not run.kept_wider:
                run.wider_failed = True  # and it stays so if the teardown raises
                tear_down()
                run.wider_failed = False

        earlier = self._tracker.attempt
        with internals.diverted_hooks(item.session, hooks), internals.wider_teardown(item, decide):
            yield
        if self._tracker.attempt is not earlier:
            run.attempt = self._tracker.attempt

    def _will_run_again(self, item: pytest.Item, run: _ProtocolPass) -> bool:
        attempt = self._tracker.attempt
        if attempt is None or not (run.checks or run.may_retry):
            return False
        self._tracker.free_leftovers()
        if second_run.doubting(run.checks, attempt) and second_run.is_allowed(item):
            return True
        return run.was_crowded_out(attempt)


def _ignore(**arguments: object) -> None:
    pass


def _forget_fixture_errors(attempt: Attempt) -> None:
    """Otherwise pytest would raise the same errors again, from its cache."""
    for fixture, request in attempt.failed_fixtures:
        fixture.finish(request)


def _confirm_and_judge(
    item: pytest.Item, run: _ProtocolPass, run_again: Callable[[_ProtocolPass], _ProtocolPass]
) -> Iterator[Finding]:
    """Only a check that doubted the first run goes by the second."""
    doubting = second_run.doubting(run.checks, run.attempt)
    second = None
    if run.kept_wider or (doubting and second_run.is_allowed(item)):
        second = _confirming_attempt(run, run_again(_ProtocolPass(publish=None)))
        yield second_run.RAN_TWICE
    if run.was_skipped():
        return
    for check in run.checks:
        if check not in doubting:
            finding = _judge(check, run.attempt, run)
        elif second:
            finding = _judge(check, second, run)
        else:
            finding = second_run.unconfirmed(item, check, _judge(check, run.attempt, run))
        if finding:
            yield finding


def _confirming_attempt(first: _ProtocolPass, second: _ProtocolPass) -> Attempt | None:
    """The second run's attempt, if its figures are of use."""
    attempt = second.attempt
    if attempt is None:
        return None
    if second.wider_failed:  # that teardown was the first run's to fail
        first.held[-1] = second.held[-1]
        attempt.passed = all(report.passed for report in second.held[:-1])
    return attempt if attempt.passed and not figures.why_unusable(attempt.span.usage) else None


def _judge(check: Check, attempt: Attempt | None, run: _ProtocolPass) -> Finding | None:
    if attempt is None:
        return Finding(check.kind, "the test ran in another process", "unmeasured")
    if cause := figures.why_unusable(attempt.span.usage):
        return Finding(check.kind, cause, "unmeasured")
    return check.judge(attempt, run.held[-1])


def _release_reports(item: pytest.Item, run: _ProtocolPass) -> None:
    """If a late failure stops the run, pytest has not torn down the wider scopes, so that is done here."""
    run.release(len(run.held) - 1)
    is_stopping = item.session.shouldfail or item.session.shouldstop
    if is_stopping and run.held and run.held[0].when == "teardown":
        teardown, rest = run.held[0], internals.finish_teardown(item)
        if rest.failed and not teardown.failed:
            teardown.outcome, teardown.longrepr = rest.outcome, rest.longrepr
    run.release(1)
