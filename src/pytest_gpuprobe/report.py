"""`--gpu-report`: the table, the JSON and HTML files, and JUnit properties."""

import json
from collections.abc import Generator
from typing import Any

import msgspec
import pytest

from gpuprobe import GPUProbeError, Usage, printable, reports
from gpuprobe.recording import Facts
from pytest_gpuprobe import table
from pytest_gpuprobe.options import Settings
from pytest_gpuprobe.rows import Rows
from pytest_gpuprobe.tracking import UsageTracker

FORMAT = 1


def _figures(usage: Usage) -> dict[str, object]:
    devices = {uuid: reports.figures_json(card) for uuid, card in usage.devices.items()}
    return {**reports.figures_json(usage), "devices": devices}


def as_json(rows: Rows) -> dict[str, object]:
    followed = {uuid for row in rows.tests for uuid in row.usage.devices}
    return {
        "format": FORMAT,
        "simulated": rows.recording.simulated,
        "devices": [
            {"uuid": uuid, "index": card.index, "name": card.name, "total_bytes": card.total}
            for uuid, card in rows.recording.cards.items()
            if uuid in followed
        ],
        "fixtures": [{"name": row.name, "scope": row.scope, **_figures(row.usage)} for row in rows.fixtures],
        "tests": [
            {
                "nodeid": row.key,
                "outcome": row.outcome,
                "worker": row.worker,
                **_figures(row.usage),
                "phases": {name: reports.figures_json(span.usage) for name, span in row.phases.items()},
                "findings": msgspec.to_builtins(
                    rows.recording.notes.get(("test", row.key), Facts()).findings
                ),
            }
            for row in rows.tests
        ],
    }


class Report:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._title: str | None = None
        self.lines: list[str] = []
        if settings.report_html:
            reports.require_html()
        for path in filter(None, (settings.report_json, settings.report_html)):
            reports.check_writable(path)

    def finish(self, rows: Rows) -> bool:
        """Make the table and write the files. Returns whether they could be written."""
        settings = self._settings
        if any(row.usage.kept is not None for row in rows.tests):
            self._title = "GPU memory by test" + " (simulated)" * rows.recording.simulated
            self.lines = table.lines(rows, settings.report_top)
        elif rows.tests:
            self.lines = [f"gpuprobe: no GPU figures: {rows.tests[0].usage.reason}"]
        try:
            if settings.report_json:
                reports.write_atomically(settings.report_json, json.dumps(as_json(rows)) + "\n")
            if settings.report_html:
                reports.write_html([rows.recording], settings.report_html, title="GPU memory by test")
        except GPUProbeError as error:
            self.lines.append(f"gpuprobe: {error}")
            return False
        if self._title:
            paths = settings.report_json, settings.report_html, settings.report_recording
            self.lines += [f"Wrote {path}" for path in paths if path]
        return True

    def show(self, terminal: Any) -> None:
        if self._title:
            terminal.write_sep("=", self._title)
        for line in self.lines:
            terminal.write_line(printable(line))


class JUnitProperties:
    def __init__(self, measuring: UsageTracker) -> None:
        self._measuring = measuring

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """JUnit reads the teardown report alone. The item is left as it is, so reruns pile nothing up."""
        report = yield
        if report.when == "teardown" and (attempt := self._measuring.attempt):
            usage = attempt.span.usage
            figures = reports.figures_json(usage) | ({"simulated": True} if usage.simulated else {})
            report.user_properties += [
                (f"gpu_{name}", "n/a" if value is None else value)
                for name, value in figures.items()
                if value is not None or not name.endswith("reason")
            ]
        return report
