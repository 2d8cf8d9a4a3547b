"""The section "GPU checks" of pytest's summary."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import pytest

from gpuprobe import driver, printable
from gpuprobe._text import counted
from pytest_gpuprobe.checks.findings import Finding, on_report
from pytest_gpuprobe.keys import report_key

_MOST_NAMED = 10


def show(terminal: Any, reports: Iterable[pytest.TestReport]) -> None:
    """Write the section, if the findings on these reports have anything for it."""
    found = [(report_key(report), finding) for report in reports for finding in on_report(report)]
    section = list(lines(found, verbose=terminal.verbosity > 0))
    if section:
        terminal.write_sep("=", "GPU checks (simulated)" if driver.simulated() else "GPU checks", yellow=True)
    for line in section:
        terminal.write_line(printable(line))


def lines(found: Iterable[tuple[str, Finding]], *, verbose: bool) -> Iterator[str]:
    """From tests and their findings: first each warning and leak, then the tests that share a remark."""
    tests_by_remark: dict[Finding, list[str]] = defaultdict(list)
    for test, finding in sorted(found, key=lambda pair: pair[0]):
        if finding.level not in ("warn", "fail"):
            tests_by_remark[finding].append(test)
        elif finding.level == "warn" or finding.kind == "leak":  # pytest has shown the other failures
            yield f"{test}: {finding.message}"
    for remark, tests in tests_by_remark.items():
        yield from _remark_lines(remark, tests, verbose)


def _remark_lines(remark: Finding, tests: list[str], verbose: bool) -> Iterator[str]:
    how_many = counted(len(tests), "test")
    if remark.level == "unmeasured":
        yield f"{how_many}: the {remark.kind} check could not measure: {remark.message}"
        return
    yield f"{how_many}: {remark.message}"
    if remark.level == "note" or verbose:
        yield from (f"  {test}" for test in tests[:_MOST_NAMED])
        if len(tests) > _MOST_NAMED:
            yield f"  and {len(tests) - _MOST_NAMED} more"
