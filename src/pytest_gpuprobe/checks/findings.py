"""What a check is, what it finds, and how findings travel on a test's reports."""

from collections.abc import Sequence
from typing import Literal, Protocol

import msgspec
import pytest

from gpuprobe import driver
from pytest_gpuprobe.attempt import Attempt

FindingKind = Literal["leak", "limit", "baseline", "memory"]
_STRICT_XPASS = "[XPASS(strict)] "


class Finding(msgspec.Struct, frozen=True):
    """One thing that a check has to say about one test."""

    kind: FindingKind
    message: str
    level: Literal["fail", "warn", "note", "unmeasured", "aside"]
    """The summary lists warnings one by one, groups tests with a like note, and counts the rest."""


class Check(Protocol):
    """Judges a test by its figures."""

    @property
    def kind(self) -> FindingKind:
        """What the summary calls this check."""

    def applies(self, item: pytest.Item) -> bool:
        """Whether this test is to be judged."""

    def doubts(self, attempt: Attempt) -> bool:
        """Whether the verdict on a test that passed could depend on what ran before it."""

    def judge(self, attempt: Attempt, report: pytest.TestReport) -> Finding | None:
        """The verdict on usable figures. `report` is the test's last."""


def on_report(report: pytest.TestReport) -> list[Finding]:
    """The findings that `attach` put on a report, perhaps in another process."""
    if not hasattr(report, "gpu_findings"):
        return []
    return msgspec.convert(report.gpu_findings, list[Finding])


def attach(item: pytest.Item, reports: Sequence[pytest.TestReport], findings: Sequence[Finding]) -> None:
    """Put findings on a test's last report. A failing one also fails a call that passed."""
    if not findings or not reports:
        return
    vars(reports[-1])["gpu_findings"] = msgspec.to_builtins(findings)
    failures = [finding.message for finding in findings if finding.level == "fail"]
    call = _passing_call(reports)
    if failures and call:
        _fail(item, call, "\n".join(failures))


def xfail_reason(report: pytest.TestReport) -> str | None:
    """The reason of an xfail mark, on a test that passed all the same."""
    if report.failed and str(report.longrepr).startswith(_STRICT_XPASS):
        return str(report.longrepr).removeprefix(_STRICT_XPASS)
    return vars(report).get("wasxfail") if report.passed else None


def _passing_call(reports: Sequence[pytest.TestReport]) -> pytest.TestReport | None:
    """The report of the test's last call, not of a subtest, if its code raised nothing."""
    for report in reversed(reports):
        if report.when == "call" and type(report) is pytest.TestReport:
            return report if report.passed or xfail_reason(report) is not None else None
    return None


def _fail(item: pytest.Item, call: pytest.TestReport, message: str) -> None:
    """An xfail mark excuses the failure, unless it expects a particular exception."""
    excuse = xfail_reason(call)
    expects_exception = any(mark.kwargs.get("raises") for mark in item.iter_markers("xfail"))
    call.longrepr = f"{message} (simulated)" if driver.simulated() else message
    if excuse is None or expects_exception:
        call.outcome = "failed"
        vars(call).pop("wasxfail", None)
    else:
        call.outcome, call.wasxfail = "skipped", excuse
