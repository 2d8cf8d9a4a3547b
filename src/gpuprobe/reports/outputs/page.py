"""The HTML report: one file that works offline. The files in `assets` draw what `page_data` hands them."""

import os
from collections.abc import Iterator, Sequence
from datetime import datetime
from importlib.resources import files
from typing import NamedTuple

import msgspec

from gpuprobe._text import counted, printable
from gpuprobe.reports import table
from gpuprobe.reports.footnotes import PARTIAL, is_partial, row_footnotes
from gpuprobe.reports.outputs.page_data import page_data
from gpuprobe.reports.report import Report
from gpuprobe.reports.rows import Row
from gpuprobe.reports.timeline.curves import Curves
from gpuprobe.units import format_duration

_SCRIPTS = ("model.js", "figure.js", "charts.js", "table.js", "main.js")
_MAX_ROWS = 20_000
"""Of each kind, besides those with findings."""


class _Tile(NamedTuple):
    heading: str
    figure: str
    remark: str


def _remarks(report: Report) -> dict[table.Column, str]:
    """The figures that get a tile, and what there is to say of each."""
    usage, several_gpus = report.usage, len(report.gpus) > 1
    footprint = "with contexts and caches"
    if usage.footprint and usage.total:
        footprint = f"{usage.footprint / usage.total:.0%} of the GPU"
    return {
        table.PEAK: "in use by any one rank or worker" if len(report.usages) > 1 else "in use at one time",
        table.FOOTPRINT: footprint,
        table.LOAD: "mean, on the busiest GPU" if several_gpus else "mean",
        table.ENERGY: "the most of any GPU" if several_gpus else "for the whole GPU",
    }


def _tiles(report: Report) -> list[_Tile]:
    usage = report.usage
    counts = [counted(len(report.of_kind(kind)), kind) for kind in ("test", "stage") if report.of_kind(kind)]
    tiles = [_Tile("time", format_duration(report.duration), ", ".join(counts))]
    for column, usual in _remarks(report).items():
        remark = column.why_unknown(usage) or (PARTIAL if is_partial(usage) else usual)
        tiles.append(_Tile(column.heading, column.text(usage), printable(remark)))
    return tiles


def _capped(rows: Sequence[Row]) -> tuple[list[Row], list[str]]:
    """The rows that the page has room for, in their own order, and a line on each kind left out."""
    leading, omissions = table.leading(rows, _MAX_ROWS)
    keys = {row.key for row in leading}
    notes = [f"{line}; `gpuprobe report --csv` has all" for line in omissions]
    return [row for row in rows if row.key in keys], notes


def _default_title(report: Report) -> str:
    """The file's name, if there is one file and it has a name."""
    names = [os.path.basename(each.path) for each in report.summaries if not each.path.startswith("/proc/")]
    return names[0] if len(names) == 1 else "GPU report"


def _asset(name: str) -> str:
    return (files("gpuprobe.reports.outputs") / "assets" / name).read_text(encoding="utf-8")


def page(
    report: Report, gpus: Sequence[Curves], title: str | None = None, old: Report | None = None
) -> Iterator[str]:
    """The page's text, piece by piece. With `old`, the table also says what has changed since."""
    import jinja2
    from plotly.offline import get_plotlyjs

    rows, omissions = _capped(report.rows)
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.from_string(_asset("page.html")).generate(
        title=printable(title or _default_title(report)),
        headline=table.headline(report),
        hosts=printable(", ".join(report.hosts)),
        started=datetime.fromtimestamp(report.started).astimezone().strftime("%Y-%m-%d %H:%M:%S %Z"),
        simulated=report.simulated or bool(old and old.simulated),
        compared=old and printable(old.summaries[0].path),
        tiles=_tiles(report),
        footnotes=[*omissions, *row_footnotes(rows, table.useful_columns(rows))],
        data=msgspec.to_builtins(page_data(report, rows, gpus, old)),
        style=_asset("page.css"),
        scripts=[get_plotlyjs(), *map(_asset, _SCRIPTS)],
    )
