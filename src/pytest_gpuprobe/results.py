"""Owns the run's recording, which every worker appends to, and notes each test's outcome in it."""

from collections.abc import Generator
from typing import Any

import pytest

from gpuprobe import RecordingError, read
from gpuprobe.measuring import RecordingFile
from gpuprobe.recording import Facts, NotedFinding
from gpuprobe.reports.collector import collector_paused
from pytest_gpuprobe.checks import findings
from pytest_gpuprobe.keys import report_key
from pytest_gpuprobe.report import Reporter
from pytest_gpuprobe.rows import history_key, suite_rows
from pytest_gpuprobe.scheduling.learning import HistoryWriter


def _outcome_of_phase(report: pytest.TestReport) -> str:
    if hasattr(report, "wasxfail"):
        return "xpassed" if report.passed else "xfailed"
    if report.failed and report.when in ("setup", "teardown"):
        return "error"
    return report.outcome


def outcome_after(so_far: str, report: pytest.TestReport) -> str:
    """A test's outcome, once `report` is added to those that gave `so_far`."""
    outcome = _outcome_of_phase(report)
    if report.when == "setup":  # also of a rerun, which starts afresh
        return "unfinished" if report.passed else outcome
    if type(report) is not pytest.TestReport:  # a subtest decides the outcome only by failing
        return "failed" if report.failed else so_far
    says_nothing = report.when != "call" and outcome == "passed"
    return so_far if says_nothing or so_far == "failed" else outcome


class Results:
    """In the controller, follows the tests' outcomes, and at the end hands on the recording's rows."""

    def __init__(self, file: RecordingFile, report: Reporter | None, history: HistoryWriter) -> None:
        self.file = file
        self._report, self._history = report, history
        self._outcomes: dict[str, str] = {}
        self._noted: set[str] = set()

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        """Tell an xdist worker on this machine where the recording is."""
        if node.gateway.spec.popen:
            node.workerinput["gpuprobe_recording"] = self.file.address

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Update a test's outcome, and after its last report note it in the recording."""
        key = report_key(report)
        self._outcomes[key] = outcome_after(self._outcomes.get(key, "unfinished"), report)
        if report.when not in ("setup", "call"):  # its teardown, or its worker's crash
            self._note(key, report)

    def _note(self, key: str, report: pytest.TestReport) -> None:
        """A plain pass needs no note, but to replace that of an earlier attempt."""
        found = [
            NotedFinding(finding.kind, finding.message)
            for finding in findings.on_report(report)
            if finding.level not in ("unmeasured", "aside")
        ]
        outcome = self._outcomes[key]
        if found or outcome not in ("passed", "rerun") or key in self._noted:
            self._noted.add(key)
            self.file.note("test", key, Facts(outcome, found))

    @pytest.hookimpl(wrapper=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, object, object]:
        """Read the recording, once everyone has finished writing it."""
        result = yield
        with collector_paused():
            self._finish(session)
        return result

    def _finish(self, session: pytest.Session) -> None:
        for key, outcome in self._outcomes.items():
            if outcome == "unfinished":  # the run was interrupted, so it had no last report
                self.file.note("test", key, Facts(outcome))
        try:
            rows = suite_rows(read(self.file.address), self._outcomes, self.file.sink.error)
        except RecordingError as error:
            if self._report:
                self._report.lines = [f"gpuprobe: no GPU report: {error}"]
            return
        self._history.remember(
            passed={row.name: row.usage for row in rows.tests if row.outcome == "passed"},
            fixtures={history_key(row): row.usage for row in rows.fixtures},
        )
        if self._report and not self._report.finish(rows):
            session.exitstatus = session.exitstatus or pytest.ExitCode.USAGE_ERROR

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        """Show the report."""
        if self._report:
            self._report.show(terminalreporter)
