"""Owns the run's recording, which every worker appends to, and makes the rows of the report from it."""

import gc
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import pytest

from gpuprobe import RecordingError, read
from gpuprobe.measuring import RecordingFile
from gpuprobe.recording import Facts, NotedFinding
from pytest_gpuprobe.keys import report_key
from pytest_gpuprobe.report import Report
from pytest_gpuprobe.rows import Rows, make_rows
from pytest_gpuprobe.scheduling.history import History

_NEVER_FITS = 2**60


def _outcome(report: pytest.TestReport) -> str:
    if hasattr(report, "wasxfail"):
        return "xpassed" if report.passed else "xfailed"
    return "error" if report.failed and report.when in ("setup", "teardown") else report.outcome


@contextmanager
def _no_collection() -> Iterator[None]:
    """Making the rows creates many objects and no garbage, and each collection walks all of a session's."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


class Results:
    def __init__(self, config: pytest.Config, file: RecordingFile, report: Report | None) -> None:
        self.file = file
        self._config, self._report = config, report
        self._outcomes: dict[str, str] = {}
        self._out_of_memory: set[str] = set()

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        if node.gateway.spec.popen:
            node.workerinput["gpuprobe_recording"] = self.file.address

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        key, outcome = report_key(report), _outcome(report)
        if report.when == "setup":
            self._outcomes[key] = "unfinished" if report.passed else outcome
        elif type(report) is not pytest.TestReport:  # a subtest decides the outcome only by failing
            self._outcomes[key] = "failed" if report.failed else self._outcomes.get(key, "unfinished")
        elif (report.when == "call" or outcome != "passed") and self._outcomes.get(key) != "failed":
            self._outcomes[key] = outcome
        if report.failed and hasattr(report, "gpu_out_of_memory"):
            self._out_of_memory.add(key)
        if report.when not in ("setup", "call"):
            found = [
                each
                for each in getattr(report, "gpu_findings", ())
                if each["level"] not in ("unmeasured", "aside")
            ]
            final = self._outcomes.get(key, outcome)
            if found or final not in ("passed", "rerun"):
                findings = [NotedFinding(each["kind"], each["message"]) for each in found]
                self.file.note("test", key, Facts(final, findings))

    @pytest.hookimpl(wrapper=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, object, object]:
        result = yield
        with _no_collection():
            self._finish(session)
        return result

    def _finish(self, session: pytest.Session) -> None:
        try:
            rows = make_rows(read(self.file.address), self._outcomes, self.file.sink.error)
        except RecordingError as error:
            if self._report:
                self._report.lines = [f"gpuprobe: no GPU report: {error}"]
        else:
            self._remember(rows)
            if self._report and not self._report.finish(rows):
                session.exitstatus = session.exitstatus or pytest.ExitCode.USAGE_ERROR

    def _remember(self, rows: Rows) -> None:
        """A test that failed early says nothing of its size, unless it failed for lack of memory."""
        usages = {
            row.key: row.usage
            for row in rows.tests
            if row.outcome == "passed" and row.usage.added is not None
        }
        new = History(
            {key: usage.added or 0 for key, usage in usages.items()}
            | dict.fromkeys(self._out_of_memory, _NEVER_FITS),
            {key: round(usage.duration, 4) for key, usage in usages.items()},
            {row.key: row.usage.added for row in rows.fixtures if row.usage.added is not None},
            {key: usage.start or 0 for key, usage in usages.items()},
        )
        # Caches count in a footprint too, so the least overhead is the nearest to a bare context.
        overheads = [
            usage.footprint - usage.peak
            for usage in usages.values()
            if usage.footprint and usage.peak is not None
        ]
        if context := min((overhead for overhead in overheads if overhead > 0), default=None):
            new = replace(new, context=context)
        if any(new.sizes.values()) or any(new.fixtures.values()):
            History.load(self._config).updated(new).save(self._config)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._report:
            self._report.show(terminalreporter)
