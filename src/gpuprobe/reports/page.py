"""The HTML report: one file that works offline. The files in `assets` draw what this one hands them."""

import itertools
import os
from collections.abc import Sequence
from datetime import datetime
from importlib.resources import files
from typing import Any

from gpuprobe._text import counted, printable
from gpuprobe.recording import Source
from gpuprobe.recording.writer import StrPath
from gpuprobe.reports import cells
from gpuprobe.reports.comparison import compare
from gpuprobe.reports.curves import Curves, curves, of_interest, resolution
from gpuprobe.reports.extras import require_html
from gpuprobe.reports.files import write_atomically
from gpuprobe.reports.readings import Owner
from gpuprobe.reports.report import Recordings, Report
from gpuprobe.reports.rows import Row
from gpuprobe.units import MIB, format_duration

_NAMED = {"ours": 8, "hold": 1, "neighbour": 3, "unattributed": 1}
"""From the bottom of the stack up: how many owners of each kind get a layer of their own."""
_REST = {"ours": Owner("ours", "our other processes"), "neighbour": Owner("neighbour", "other neighbours")}
_SCRIPTS = ("model.js", "figure.js", "charts.js", "table.js", "main.js")
_MAX_ROWS = 20_000
"""Of each kind, besides those with findings."""
_TICKS = 10_000
"""Times in the page are whole numbers of this many to a second."""


def _steps(times: Sequence[float]) -> list[int]:
    """Differences are shorter to write than times."""
    ticks = [0, *(round(time * _TICKS) for time in times)]
    return [after - before for before, after in itertools.pairwise(ticks)]


def _layers(card: Curves) -> list[dict[str, Any]]:
    """Each layer's MiB at each point, as differences too."""
    peaks: dict[Owner, int] = {}
    for point in card.memory:
        for owner, size in point.parts.items():
            peaks[owner] = max(size, peaks.get(owner, 0))
    homes: dict[Owner, Owner] = {}
    for kind, room in _NAMED.items():
        owners = sorted((owner for owner in peaks if owner.kind == kind), key=lambda owner: owner.pid or 0)
        named = set(sorted(owners, key=peaks.__getitem__, reverse=True)[:room])
        homes |= {owner: owner for owner in owners if owner in named}
        homes |= {owner: _REST[kind] for owner in owners if owner not in named}
    sizes = {home: [0] * (len(card.memory) + 1) for home in homes.values()}
    for index, point in enumerate(card.memory, start=1):
        for owner, size in point.parts.items():
            sizes[homes[owner]][index] += size
    return [
        {
            "kind": home.kind,
            "name": printable(home.name),
            "mib": [round(after / MIB) - round(before / MIB) for before, after in itertools.pairwise(values)],
        }
        for home, values in sizes.items()
    ]


def _card(card: Curves, shown: bool, sources: Sequence[int]) -> dict[str, Any]:
    about = card.card.card
    return {
        "label": printable(card.card.label),
        "name": printable(about.name),
        "uuid": printable(about.uuid),
        "mib": about.total and about.total / MIB,
        "shown": shown,
        "sources": sources,
        "times": _steps([point.time for point in card.memory]),
        "layers": _layers(card),
        "gaps": {index: printable(point.reason) for index, point in enumerate(card.memory) if point.reason},
        "workTimes": _steps([work.time for work in card.work]),
        "load": [work.load and round(work.load) for work in card.work],
        "ourLoad": [work.our_load and round(work.our_load) for work in card.work],
        "power": [work.power and round(work.power) for work in card.work],
    }


def _row(
    row: Row, columns: Sequence[cells.Column], uuids: Sequence[str], notes: dict[str, int]
) -> dict[str, Any]:
    """`notes` numbers the reasons, which thousands of rows may share."""
    usage = row.usage
    values = [column.value(usage) for column in columns]
    reasons = [column.why_unknown(usage) for column in columns]
    largest = max(usage.devices, key=lambda uuid: usage.devices[uuid].added or 0, default=None)
    optional = {
        "scope": row.scope and printable(row.scope),
        "runs": row.runs if row.runs > 1 else None,
        "marks": cells.marks(row),
        "findings": [printable(finding.message) for finding in row.findings],
        "card": uuids.index(largest) if usage.added and largest in uuids else None,
    }
    return {
        "kind": row.kind,
        "name": printable(row.name),
        "texts": [column.text(usage) for column in columns],
        # An unknown figure is the number of its reason, in a list.
        "values": [
            [notes.setdefault(printable(reason or ""), len(notes))] if value is None else round(value, 4)
            for value, reason in zip(values, reasons, strict=True)
        ],
        **{name: value for name, value in optional.items() if value not in (None, [])},
    }


def _sources_on(report: Report, uuid: str, sources: Sequence[Source]) -> list[int]:
    """Whose bands belong over a card: the sources that used it or, if none did, all of its host."""
    used = {
        row.name
        for row in report.table.of_kind("run")
        if uuid in row.usage.devices and row.usage.devices[uuid].footprint != 0
    }
    return [
        number
        for number, source in enumerate(sources)
        if source.host == report.cards[uuid].host
        and (not used or source.nested or report.labels[source] in used)
    ]


def _tiles(report: Report) -> list[tuple[str, str, str]]:
    """A heading, a figure and a remark for each."""
    usage, by_heading = report.usage, {column.heading: column for column in cells.COLUMNS}
    counts = [(len(report.table.of_kind(kind)), kind) for kind in ("test", "stage")]
    several = len(report.cards) > 1
    share = usage.footprint / usage.total if usage.footprint and usage.total else None
    remarks = {
        "peak": "in use by any one rank or worker" if len(report.whole.sources) > 1 else "in use at one time",
        "footprint": f"{share:.0%} of the card" if share else "with contexts and caches",
        "load": "mean, on the busiest card" if several else "mean",
        "energy": "the most of any card" if several else "for the whole card",
    }
    tiles = [("time", format_duration(report.duration), ", ".join(counted(*n) for n in counts if n[0]))]
    for heading, remark in remarks.items():
        column = by_heading[heading]
        remark = cells.PARTIAL if cells.is_partial(usage) else remark
        tiles.append((heading, column.text(usage), printable(column.why_unknown(usage) or remark)))
    return tiles


def _capped(rows: Sequence[Row]) -> tuple[list[Row], list[str]]:
    """The rows that the page has room for, in their own order, and a line on each kind left out."""
    leading, omissions = cells.leading(rows, _MAX_ROWS)
    keys = {row.key for row in leading}
    notes = [f"{line}; `gpuprobe report --csv` has all" for line in omissions]
    return [row for row in rows if row.key in keys], notes


def _data(report: Report, rows: Sequence[Row], cards: Sequence[Curves], old: Report | None) -> dict[str, Any]:
    shown = {card.card.card.uuid for card in of_interest(cards)}
    uuids = list(report.cards)
    columns, sources = cells.useful_columns(rows), report.sources
    notes: dict[str, int] = {}
    table = {row.key: _row(row, columns, uuids, notes) for row in rows}
    for (key, source), windows in report.table.windows.items():
        if key in table:
            times = _steps([time for window in sorted(windows) for time in window])
            table[key].setdefault("windows", {})[sources.index(source)] = times
    headings = [{"heading": column.heading, "meaning": column.meaning} for column in columns]
    if old:
        changes = {change.key: change for change in compare(old, report)}
        headings.append({"heading": "change", "meaning": "How much more it added than in the old recording"})
        no_change = notes.setdefault("unknown, or absent, in one of the recordings", len(notes))
        for key, row in table.items():
            change = changes.get(key)
            difference = change.difference("added") if change else None
            row["texts"].append(change.text("added") if change else "")
            row["values"].append([no_change] if difference is None else difference)
            if change and change.verdict in ("grew", "shrank", "new"):
                row["marks"] = [*row.get("marks", ()), change.verdict]
    return {
        "ticks": _TICKS,
        "extent": report.extent,
        "interval": resolution(report),
        "sources": [printable(report.labels[source]) for source in sources],
        "cards": [
            _card(card, uuid in shown, _sources_on(report, uuid, sources))
            for uuid, card in zip(uuids, cards, strict=True)
        ],
        "columns": headings,
        "rows": list(table.values()),
        "reasons": list(notes),
    }


def _asset(name: str) -> str:
    return (files("gpuprobe.reports") / "assets" / name).read_text(encoding="utf-8")


def page(report: Report, cards: Sequence[Curves], title: str | None = None, old: Report | None = None) -> str:
    """With `old`, the table also says what has changed since."""
    import jinja2
    from plotly.offline import get_plotlyjs

    names = [os.path.basename(each.path) for each in report.recordings if not each.path.startswith("/proc/")]
    rows, omissions = _capped(report.rows)
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.from_string(_asset("page.html")).render(
        title=printable(title or (names[0] if len(names) == 1 else "GPU report")),
        headline=cells.headline(report),
        hosts=printable(", ".join(report.hosts)),
        started=datetime.fromtimestamp(report.started).astimezone().strftime("%Y-%m-%d %H:%M:%S %Z"),
        simulated=report.simulated or bool(old and old.simulated),
        compared=old and printable(old.recordings[0].path),
        tiles=_tiles(report),
        footnotes=[*omissions, *cells.footnotes(rows, cells.useful_columns(rows))],
        data=_data(report, rows, cards, old),
        style=_asset("page.css"),
        scripts=[get_plotlyjs(), *map(_asset, _SCRIPTS)],
    )


def write_html(recordings: Recordings, path: StrPath, title: str | None = None) -> None:
    """Write one page for a recording, or for several on one time axis. Needs the `html` extra."""
    require_html()
    report = Report(recordings)
    write_atomically(path, page(report, curves(report), title))
