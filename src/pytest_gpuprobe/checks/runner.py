"""The one mechanism for running a test once more, shared by leaks, limits, baselines and scheduling.

A test's reports are held back until it has been torn down and judged. The protocol is wrapped rather than
replaced, so pytest-rerunfailures and the like still own it.
"""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Protocol

import pytest

from pytest_gpuprobe import internals
from pytest_gpuprobe.checks import findings
from pytest_gpuprobe.checks.findings import Finding
from pytest_gpuprobe.tracking import Attempt, Tracker

if TYPE_CHECKING:
    from pytest_gpuprobe.scheduling.claims import Turns

_RETRIED = Finding("memory", "ran out of GPU memory beside other workers, and ran again alone", "note")
_RAN_TWICE = Finding("memory", "ran a second time to confirm figures; -v names them", "aside")


class Check(Protocol):
    @property
    def kind(self) -> findings.Kind: ...

    def applies(self, item: pytest.Item) -> bool: ...

    def doubts(self, attempt: Attempt) -> bool:
        """Whether the verdict on a test that passed could depend on what ran before it."""

    def judge(self, attempt: Attempt, report: pytest.TestReport) -> Finding | None:
        """The verdict on usable figures. `report` is the test's last."""


@dataclass
class _Run:
    """One pass through the protocol. Another plugin's reruns within it leave their last attempt."""

    publish: Callable[..., object] | None
    """None for a run that supplies only figures."""
    checks: Sequence[Check] = ()
    may_retry: bool = False
    held: list[pytest.TestReport] = field(default_factory=list)
    attempt: Attempt | None = None
    kept_wider: bool = False
    """The wider fixtures were due for teardown, and were kept for another run."""
    wider_failed: bool = False

    def log(self, report: pytest.TestReport) -> None:
        """A failure that will stand is let out at once: `-x`, fixtures and a crash must all find it known."""
        if vars(report)["outcome"] == "rerun":  # the subtests of that attempt no longer count
            self.held = [each for each in self.held if type(each) is pytest.TestReport]
        self.held.append(report)
        may_change = findings.expected_to_fail(report) is not None or (
            self.may_retry and hasattr(report, "gpu_out_of_memory")
        )
        if report.failed and report.when != "teardown" and not may_change:
            self.release(len(self.held))

    def release(self, count: int) -> None:
        if self.publish:
            reports, self.held = self.held[:count], self.held[count:]
            for report in reports:
                self.publish(report=report)


def _ignore(**arguments: object) -> None:
    pass


def _unconfirmed(check: Check, finding: Finding | None, cause: str) -> Finding:
    if finding and finding.level in ("fail", "warn"):
        return replace(finding, message=f"{finding.message}; unconfirmed, since {cause}", level="warn")
    return Finding(check.kind, f"its figures may depend on earlier tests, and {cause}", "unmeasured")


class Attempts:
    def __init__(self, measuring: Tracker, checks: Sequence[Check], turns: "Turns | None") -> None:
        """With `turns`, a test that runs out of memory beside other workers runs once more alone."""
        self._measuring, self._checks, self._turns = measuring, checks, turns
        self._item: pytest.Item | None = None

    def _crowded_out(self, run: _Run, attempt: Attempt | None) -> bool:
        if not (run.may_retry and attempt and attempt.out_of_memory) or attempt.other_failure:
            return False
        return attempt.span.usage.shared is not False

    @staticmethod
    def _doubting(run: _Run, attempt: Attempt | None) -> list[Check]:
        if not (run.checks and attempt and attempt.called and attempt.passed and attempt.span.eventful):
            return []
        usable = not findings.why_unusable(attempt.span.usage)
        return [check for check in run.checks if usable and check.doubts(attempt)]

    @contextmanager
    def _held_back(self, item: pytest.Item, run: _Run, *, repeat: bool) -> Iterator[None]:
        measuring, earlier = self._measuring, self._measuring.attempt

        def decide(tear_down: Callable[[], None]) -> None:
            """A second run must meet the same wider fixtures, or their caches would fill again like leaks."""
            if run.checks or run.may_retry:
                measuring.settle()
                doubted = bool(self._doubting(run, measuring.attempt)) and _may_run_twice(item)
                run.kept_wider = doubted or self._crowded_out(run, measuring.attempt)
            if not run.kept_wider:
                run.wider_failed = True
                tear_down()
                run.wider_failed = False

        muted = ["pytest_runtest_logfinish", *["pytest_runtest_logstart"] * repeat]
        muted += [] if run.publish else ["pytest_exception_interact"]
        hooks: dict[str, Callable[..., object]] = dict.fromkeys(muted, _ignore)
        hooks["pytest_runtest_logreport"] = run.log
        with internals.diverted_hooks(item.session, hooks), internals.wider_teardown(item, decide):
            yield
        run.attempt = None if measuring.attempt is earlier else measuring.attempt

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> Generator[None, object, object]:
        checks = [check for check in self._checks if check.applies(item)]
        if self._item is item or not (checks or self._turns):
            return (yield)
        self._item, rewind, hooks = item, internals.Rewind(item), item.ihook
        run = _Run(
            hooks.pytest_runtest_logreport, checks, may_retry=bool(self._turns and not self._turns.alone)
        )
        found: list[Finding] = []

        def once_more(new: _Run) -> _Run:
            self._measuring.again = new.publish is None
            with rewind(keep_outcome=new.publish is None), self._held_back(item, new, repeat=True):
                item.config.hook.pytest_runtest_protocol(item=item, nextitem=nextitem)
            return new

        try:
            with self._held_back(item, run, repeat=False):
                result = yield
            if self._turns and run.attempt and self._crowded_out(run, run.attempt):
                for fixture, request in run.attempt.failed_fixtures:
                    fixture.finish(request)  # or pytest would raise the same error from its cache
                self._turns.go_alone(item, among_all_runs=True)
                run = once_more(_Run(run.publish, checks))
                found.append(_RETRIED)
            doubting, second = self._doubting(run, run.attempt), None
            if run.kept_wider or (doubting and _may_run_twice(item)):
                second = _confirming(run, once_more(_Run(None)))
                found.append(_RAN_TWICE)
            if not any(report.when == "setup" and report.skipped for report in run.held):
                found += _judge(item, run, doubting, second)
            return result
        finally:
            self._item, self._measuring.again = None, False
            findings.attach(item, run.held, found)
            _conclude(item, run)
            hooks.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)


def _may_run_twice(item: pytest.Item) -> bool:
    return item.get_closest_marker("gpu_run_once") is None


def _confirming(first: _Run, second: _Run) -> Attempt | None:
    """The second run's attempt, if its figures are of use."""
    attempt = second.attempt
    if attempt and second.wider_failed:  # that teardown was the first run's to fail
        first.held[-1] = second.held[-1]
        attempt.passed = all(report.passed for report in second.held[:-1])
    return attempt if attempt and attempt.passed and not findings.why_unusable(attempt.span.usage) else None


def _judge(
    item: pytest.Item, run: _Run, doubting: Sequence[Check], second: Attempt | None
) -> Iterator[Finding]:
    """Only a check that doubted the first run goes by the second."""
    for check in run.checks:
        if run.attempt is None:
            yield Finding(check.kind, "the test ran in another process", "unmeasured")
        elif cause := findings.why_unusable(run.attempt.span.usage):
            yield Finding(check.kind, cause, "unmeasured")
        elif check in doubting and second is None:
            cause = "a second run did not pass" if _may_run_twice(item) else "the test is marked gpu_run_once"
            yield _unconfirmed(check, check.judge(run.attempt, run.held[-1]), cause)
        elif finding := check.judge(second if second and check in doubting else run.attempt, run.held[-1]):
            yield finding


def _conclude(item: pytest.Item, run: _Run) -> None:
    """Let the reports out. If a late failure stops the run, pytest has not torn down the wider scopes."""
    run.release(len(run.held) - 1)
    if run.held and run.held[0].when == "teardown" and (item.session.shouldfail or item.session.shouldstop):
        rest = internals.finish_teardown(item)
        if rest.failed and not run.held[0].failed:
            run.held[0].outcome, run.held[0].longrepr = rest.outcome, rest.longrepr
    run.release(1)
