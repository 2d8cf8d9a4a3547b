"""A report, or a comparison, as JSON and as CSV. Each comes as text, piece by piece."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from gpuprobe._text import printable
from gpuprobe.accounting import Figures
from gpuprobe.reports.comparison import Change
from gpuprobe.reports.fields import figures_json
from gpuprobe.reports.report import Report
from gpuprobe.reports.rows import Row
from gpuprobe.reports.series import points

FORMAT = 1
_FIGURES = tuple(figures_json(Figures(0.0)))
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
    particulars: dict[str, Any] = {
        "test": {"nodeid": row.name, "outcome": row.outcome, "findings": [f._asdict() for f in row.findings]},
        "fixture": {"scope": row.scope},
    }
    return {
        "name": row.name,
        **particulars.get(row.kind, {}),
        "runs": row.runs,
        "sources": row.sources,
        "finished": row.finished,
        **figures_json(row.usage),
        "devices": {uuid: figures_json(figures) for uuid, figures in row.usage.devices.items()},
    }


def _devices(report: Report) -> list[dict[str, Any]]:
    return [
        {
            "uuid": uuid,
            "index": each.card.index,
            "name": each.card.name,
            "total_bytes": each.card.total,
            "host": each.host,
        }
        for uuid, each in report.cards.items()
    ]


def report_json(report: Report) -> Iterator[str]:
    lists = {"sources": "run", "stages": "stage", "tests": "test", "fixtures": "fixture"}
    return _json(
        {
            "simulated": report.simulated,
            "started": report.started,
            "devices": _devices(report),
            "usage": _row(report.whole),
            **{name: [_row(row) for row in report.table.of_kind(kind)] for name, kind in lists.items()},
        }
    )


def report_csv(report: Report) -> Iterator[str]:
    def cells(row: Row) -> list[object]:
        findings = "; ".join(f"{finding.kind}: {finding.message}" for finding in row.findings)
        about = [*row.key, row.runs, row.finished, row.outcome, findings]
        return [*about, *figures_json(row.usage).values(), report.simulated]

    heading = ["kind", "name", "scope", "runs", "finished", "outcome", "findings", *_FIGURES, "simulated"]
    return _csv(heading, map(cells, report.rows))


def timeline_csv(report: Report) -> Iterator[str]:
    heading = ["time_s", "card", "uuid", "metric", "value", "whose", "owner", "pid", "reason", "simulated"]
    rows = (
        (
            round(time, 6),
            report.cards[uuid].label,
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


def _change(change: Change) -> dict[str, Any]:
    differences = {name: change.difference(figure) for name, figure in _COMPARED.items()}
    return {
        **change.key._asdict(),
        "verdict": change.verdict,
        "old": change.old and figures_json(change.old.usage),
        "new": change.new and figures_json(change.new.usage),
        "change": {name: value and round(value, 6) for name, value in differences.items()},
    }


def comparison_json(changes: Sequence[Change], simulated: bool) -> Iterator[str]:
    return _json({"simulated": simulated, "changes": [_change(change) for change in changes]})


def comparison_csv(changes: Sequence[Change], simulated: bool) -> Iterator[str]:
    about = ("kind", "name", "scope", "verdict")
    figures = [(side, name) for name in _COMPARED for side in ("old", "new", "change")]
    rows = (
        [
            *(each[name] for name in about),
            *((each[side] or {}).get(name) for side, name in figures),
            simulated,
        ]
        for each in map(_change, changes)
    )
    return _csv([*about, *(f"{side}_{name}" for side, name in figures), "simulated"], rows)
