"""The report's rows for one run of pytest: one for each of its tests, and each of its wider fixtures."""

from collections.abc import Mapping
from dataclasses import dataclass

from msgspec import structs

from gpuprobe import Recording, Usage
from gpuprobe.reports.recording import report_of
from gpuprobe.reports.rows import Key, Row


@dataclass(frozen=True)
class SuiteRows:
    """The recording's rows, and one with no figures for each test that is not in the recording."""

    recording: Recording
    tests: list[Row]
    fixtures: list[Row]


def suite_rows(recording: Recording, outcomes: Mapping[str, str], write_error: str | None) -> SuiteRows:
    """`outcomes` has every test that pytest reported. They hold even if they could not be noted."""
    report = report_of(recording)
    recorded = {row.key.name: row for row in report.of_kind("test")}
    reason = "the test was not recorded"
    if write_error:
        reason = f"the recording could not be written: {write_error}"
    missing = Usage(0.0, reason=reason, load_reason=reason, simulated=recording.simulated)
    tests = []
    for name, outcome in outcomes.items():
        row = recorded.get(name) or report.unrecorded_row(Key("test", name), missing)
        tests.append(row if row.outcome == outcome else structs.replace(row, outcome=outcome))
    return SuiteRows(recording, tests, report.of_kind("fixture"))


def history_key(fixture: Row) -> str:
    """What `keys.fixture_key` calls a row's fixture."""
    place = fixture.key.defined_in
    return f"{place}::{fixture.name}" if place else fixture.name
