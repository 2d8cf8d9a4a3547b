"""A report, or a comparison, as JSON and as CSV. Each comes as text, piece by piece."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from gpuprobe._text import printable
from gpuprobe.accounting import Figures
from gpuprobe.reports.comparison import RowChange
from gpuprobe.reports.fields import figures_json, gpu_json, particulars_json, usage_json
from gpuprobe.reports.report import Report
from gpuprobe.reports.rows import Row
from gpuprobe.reports.timeline.series import points

FORMAT = 1
_FIGURES = tuple(name for name in figures_json(Figures(0.0)) if name != "lower_bound")
"""In CSV, newer columns come after `simulated`, so that the older ones keep their places."""
_COMPARED = {
    "added_bytes": "added",
    "peak_bytes": "peak",
    "kept_bytes": "kept",
    "footprint_bytes": "footprint",
    "duration_s": "duration",
    "load_percent": "load",
}


def _json(document: Mapping[str, Any]) -> Iterator[str]:
    yield json.dumps({"format": FORMAT, **document}, indent=2) + "\n"


def _cell(value: object) -> object:
    """A spreadsheet takes text that starts with one of these signs for a formula, unless `'` comes first."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _csv(heading: Sequence[str], rows: Iterable[Iterable[object]]) -> Iterator[str]:
    """With a byte order mark, without which Excel does not read UTF-8. Unknown is an empty cell.

    Text is quoted, so that no part of it becomes a cell of its own where the separator is a semicolon.
    """
    buffer = io.StringIO()
    writer = csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC)
    yield f"\ufeff{','.join(heading)}\r\n"
    for row in rows:
        writer.writerow(map(_cell, row))
        yield buffer.getvalue()
        buffer.seek(0)
        buffer.truncate()


def _row(row: Row) -> dict[str, Any]:
    return {
        "name": row.name,
        **particulars_json(row),
        "runs": row.runs,
        "sources": row.sources,
        "finished": row.finished,
        **usage_json(row.usage),
    }


def report_json(report: Report) -> Iterator[str]:
    """Every row, by kind."""
    lists = {"sources": "run", "stages": "stage", "tests": "test", "fixtures": "fixture"}
    return _json(
        {
            "simulated": report.simulated,
            "started": report.started,
            "devices": [{**gpu_json(gpu.about), "host": gpu.host} for gpu in report.gpus.values()],
            "usage": _row(report.whole),
            **{name: [_row(row) for row in report.of_kind(kind)] for name, kind in lists.items()},
        }
    )


def report_csv(report: Report) -> Iterator[str]:
    """A line for each row."""

    def cells(row: Row) -> list[object]:
        findings = "; ".join(f"{finding.kind}: {finding.message}" for finding in row.findings)
        about = [row.kind, row.name, row.key.scope, row.runs, row.finished, row.outcome, findings]
        figures = figures_json(row.usage)
        newer = [row.key.defined_in, row.usage.lower_bound]
        return [*about, *(figures[name] for name in _FIGURES), report.simulated, *newer]

    heading = ["kind", "name", "scope", "runs", "finished", "outcome", "findings", *_FIGURES, "simulated"]
    return _csv([*heading, "defined_in", "lower_bound"], map(cells, report.rows))


def timeline_csv(report: Report) -> Iterator[str]:
    """A line for each change of each series."""
    heading = ["time_s", "card", "uuid", "metric", "value", "whose", "owner", "pid", "reason", "simulated"]
    rows = (
        (
            round(time, 6),
            report.gpus[uuid].label,
            uuid,
            metric,
            value,
            *(owner or [None] * 3),
            why,
            report.simulated,
        )
        for time, uuid, metric, value, owner, why in points(report)
    )
    return _csv(heading, rows)


def _change(change: RowChange) -> dict[str, Any]:
    differences = {name: change.difference(figure) for name, figure in _COMPARED.items()}
    return {
        **change.key._asdict(),
        "verdict": change.verdict,
        "old": change.old and figures_json(change.old.usage),
        "new": change.new and figures_json(change.new.usage),
        "change": {name: value and round(value, 6) for name, value in differences.items()},
    }


def comparison_json(changes: Sequence[RowChange], simulated: bool) -> Iterator[str]:
    """Both sides' figures of every row, and their differences."""
    return _json({"simulated": simulated, "changes": [_change(change) for change in changes]})


def comparison_csv(changes: Sequence[RowChange], simulated: bool) -> Iterator[str]:
    """A line for each row of either side."""
    about = ("kind", "name", "scope", "verdict")
    figures = [(side, name) for name in _COMPARED for side in ("old", "new", "change")]
    rows = (
        [
            *(each[name] for name in about),
            *((each[side] or {}).get(name) for side, name in figures),
            simulated,
            each["defined_in"],
        ]
        for each in map(_change, changes)
    )
    return _csv([*about, *(f"{side}_{name}" for side, name in figures), "simulated", "defined_in"], rows)
