"""The one mechanism for running a test once more, shared by leaks, limits, baselines and scheduling.

A test's reports are held back until it has been torn down and judged. The protocol is wrapped rather than
replaced, so pytest-rerunfailures and the like still own it.
"""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Protocol

import pytest

from pytest_gpuprobe import findings, internals
from pytest_gpuprobe.findings import Finding
from pytest_gpuprobe.measuring import Attempt, Measuring
from pytest_gpuprobe.turns import Turns

_UNSEEN = "the test ran in another process"


class Check(Protocol):
    @property
    def kind(self) -> findings.Kind: ...

    def applies(self, item: pytest.Item) -> bool: ...

    def doubts(self, attempt: Attempt) -> bool:
        """Whether the verdict on a test that passed could depend on what ran before it."""

    def judge(self, attempt: Attempt, report: pytest.TestReport, *, confirmed: bool) -> Finding | None:
        """The verdict on usable figures. They are not `confirmed` if a second run was due and gave none."""


@dataclass
class _Run:
    """One pass through the protocol. Another plugin's reruns within it leave their last attempt."""

    reports: list[pytest.TestReport] = field(default_factory=list)
    attempt: Attempt | None = None
    kept_wider: bool = False
    """The wider fixtures were due for teardown, and were kept for another run."""
    wider_failed: bool = False

    def log(self, report: pytest.TestReport) -> None:
        if vars(report)["outcome"] == "rerun":  # the subtests of that attempt no longer count
            self.reports = [each for each in self.reports if type(each) is pytest.TestReport]
        self.reports.append(report)


def _ignore(**arguments: object) -> None:
    pass


class Attempts:
    def __init__(self, measuring: Measuring, checks: Sequence[Check], turns: Turns | None) -> None:
        """With `turns`, a test that runs out of memory beside other workers runs once more alone."""
        self._measuring, self._checks, self._turns = measuring, checks, turns
        self._item: pytest.Item | None = None

    def _crowded_out(self, attempt: Attempt) -> bool:
        if not self._turns or self._turns.alone or not attempt.out_of_memory or attempt.other_failure:
            return False
        return attempt.span.usage.shared is not False

    def _in_doubt(self, attempt: Attempt, checks: Sequence[Check]) -> bool:
        if not (attempt.passed and attempt.span.eventful) or findings.why_unusable(attempt.span.usage):
            return False
        return any(check.doubts(attempt) for check in checks)

    @contextmanager
    def _held_back(
        self, item: pytest.Item, run: _Run, checks: Sequence[Check], may_retry: bool
    ) -> Iterator[None]:
        measuring, earlier = self._measuring, self._measuring.attempt

        def decide(tear_down: Callable[[], None]) -> None:
            """A second run must meet the same wider fixtures, or their caches would fill again like leaks."""
            if (attempt := measuring.attempt) and (checks or may_retry):
                measuring.settle()
                run.kept_wider = (may_retry and self._crowded_out(attempt)) or self._in_doubt(attempt, checks)
            if not run.kept_wider:
                run.wider_failed = True
                tear_down()
                run.wider_failed = False

        hooks: dict[str, Callable[..., object]] = {
            "pytest_runtest_logreport": run.log,
            "pytest_runtest_logfinish": _ignore,
        }
        if earlier and earlier.item is item:
            hooks["pytest_runtest_logstart"] = _ignore
        with internals.diverted_hooks(item.session, **hooks), internals.wider_teardown(item, decide):
            yield
        run.attempt = None if measuring.attempt is earlier else measuring.attempt

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> Generator[None, object, object]:
        checks = [check for check in self._checks if check.applies(item)]
        if self._item is item or not (checks or self._turns):
            return (yield)
        self._item, rewind, run = item, internals.Rewind(item), _Run()
        found: list[Finding] = []

        def once_more(new: _Run, checks: Sequence[Check], *, confirming: bool) -> None:
            self._measuring.again = confirming
            with rewind(keep_outcome=confirming), self._held_back(item, new, checks, may_retry=False):
                item.config.hook.pytest_runtest_protocol(item=item, nextitem=nextitem)

        try:
            with self._held_back(item, run, checks, may_retry=True):
                result = yield
            if self._turns and run.attempt and self._crowded_out(run.attempt):
                for fixture, request in run.attempt.failed_fixtures:
                    fixture.finish(request)  # or pytest would raise the same error from its cache
                self._turns.go_alone(item)
                retry = _Run()
                once_more(retry, checks, confirming=False)
                run = retry
                found.append(
                    Finding(
                        "memory", "ran out of GPU memory beside other workers, and ran again alone", "note"
                    )
                )
            judged, confirmed = run.attempt, True
            if run.kept_wider or (judged and self._in_doubt(judged, checks)):
                second = _Run()
                once_more(second, (), confirming=True)
                again = second.attempt
                if again and second.wider_failed:  # that teardown was the first run's to fail
                    run.reports[-1] = second.reports[-1]
                    again.passed = all(report.passed for report in second.reports[:-1])
                confirmed = bool(again and again.passed and not findings.why_unusable(again.span.usage))
                judged = again if confirmed else judged
            if not any(report.when == "setup" and report.skipped for report in run.reports):
                found += self._judge(checks, judged, run.reports[-1], confirmed)
            return result
        finally:
            self._item, self._measuring.again = None, False
            findings.attach(run.reports, found)
            hooks = item.ihook
            for report in run.reports:
                hooks.pytest_runtest_logreport(report=report)
            hooks.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)

    def _judge(
        self, checks: Sequence[Check], attempt: Attempt | None, report: pytest.TestReport, confirmed: bool
    ) -> list[Finding]:
        if not checks:
            return []
        cause = findings.why_unusable(attempt.span.usage) if attempt else _UNSEEN
        if cause or not attempt:
            return [Finding(check.kind, cause or _UNSEEN, "unmeasured") for check in checks]
        return [finding for check in checks if (finding := check.judge(attempt, report, confirmed=confirmed))]
