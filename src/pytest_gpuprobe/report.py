"""`--gpu-report`: the table, the JSON and HTML files, and JUnit properties."""

import json
from collections.abc import Generator
from typing import Any

import pytest

from gpuprobe import GPUProbeError, Usage, printable, reports
from gpuprobe.reports.fields import gpu_json, particulars_json, usage_json
from gpuprobe.reports.rows import Row
from gpuprobe.reports.table import simulated_remark
from pytest_gpuprobe import table
from pytest_gpuprobe.options import Settings
from pytest_gpuprobe.rows import SuiteRows
from pytest_gpuprobe.tracking import UsageTracker

FORMAT = 1
_TITLE = "GPU memory by test"


def _test_json(row: Row) -> dict[str, object]:
    worker, phases = None, {}
    if row.attempt:
        worker = row.attempt.span.source.label
        phases = {name: reports.figures_json(span.usage) for name, span in row.attempt.phases.items()}
    return {**particulars_json(row), "worker": worker, **usage_json(row.usage), "phases": phases}


def as_json(rows: SuiteRows) -> dict[str, object]:
    """What `--gpu-report-json` writes. docs/formats.md describes it."""
    followed = {uuid for row in rows.tests for uuid in row.usage.devices}
    return {
        "format": FORMAT,
        "simulated": rows.recording.simulated,
        "devices": [gpu_json(gpu) for uuid, gpu in rows.recording.cards.items() if uuid in followed],
        "fixtures": [
            {"name": row.name, **particulars_json(row), **usage_json(row.usage)} for row in rows.fixtures
        ],
        "tests": [_test_json(row) for row in rows.tests],
    }


class Reporter:
    """Checks the report's paths before any test runs, and at the end makes its table and files."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._title: str | None = None
        self.lines: list[str] = []
        if settings.report_html:
            reports.require_html()
        for path in filter(None, (settings.report_json, settings.report_html)):
            reports.check_writable(path)

    def finish(self, rows: SuiteRows) -> bool:
        """Make the table and write the files. Returns whether they could be written."""
        settings = self._settings
        if any(row.usage.kept is not None for row in rows.tests):
            self._title = _TITLE + simulated_remark(rows.recording.simulated)
            self.lines = table.lines(rows, settings.report_top)
        elif rows.tests:
            self.lines = [f"gpuprobe: no GPU figures: {rows.tests[0].usage.reason}"]
        try:
            self._write_files(rows)
        except GPUProbeError as error:
            self.lines.append(f"gpuprobe: {error}")
            return False
        if self._title:
            paths = settings.report_json, settings.report_html, settings.report_recording
            self.lines += [f"Wrote {path}" for path in paths if path]
        return True

    def _write_files(self, rows: SuiteRows) -> None:
        if self._settings.report_json:
            reports.write_atomically(self._settings.report_json, json.dumps(as_json(rows)) + "\n")
        if self._settings.report_html:
            reports.write_html(rows.recording, self._settings.report_html, title=_TITLE)

    def show(self, terminal: Any) -> None:
        """Write the table to pytest's terminal reporter."""
        if self._title:
            terminal.write_sep("=", self._title)
        for line in self.lines:
            terminal.write_line(printable(line))


def _properties(usage: Usage) -> list[tuple[str, object]]:
    """A reason is left out if there is none. Any other figure that is unknown is `n/a`."""
    figures = reports.figures_json(usage)
    if usage.simulated:
        figures["simulated"] = True
    return [
        (f"gpu_{name}", "n/a" if value is None else value)
        for name, value in figures.items()
        if value is not None or not name.endswith("reason")
    ]


class JUnitProperties:
    """Gives each test's figures to `--junitxml`."""

    def __init__(self, tracker: UsageTracker) -> None:
        self._tracker = tracker

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """JUnit reads the teardown report alone. The item is left as it is, so reruns pile nothing up."""
        report = yield
        if report.when == "teardown" and self._tracker.attempt:
            report.user_properties += _properties(self._tracker.attempt.span.usage)
        return report
