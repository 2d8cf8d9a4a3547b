"""A report, or a comparison, as plain text."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import TextIO

from gpuprobe._text import printable
from gpuprobe.reports import table
from gpuprobe.reports.comparison import VERDICTS, RowChange
from gpuprobe.reports.footnotes import row_footnotes
from gpuprobe.reports.outputs.text_plot import ASCII_BLOCKS, BLOCKS, plot
from gpuprobe.reports.report import Report
from gpuprobe.reports.timeline.curves import Curves

_WIDTH, _MAX_WIDTH = 80, 120
_COMPARED = (table.ADDED, table.PEAK, table.KEPT, table.TIME, table.LOAD)


def print_lines(lines: Iterable[str], file: TextIO) -> None:
    """Characters that the stream's encoding lacks are spelt out."""
    text, encoding = "".join(f"{line.rstrip()}\n" for line in lines), file.encoding or "utf-8"
    file.write(text.encode(encoding, "backslashreplace").decode(encoding))
    file.flush()


def _table(report: Report, top: int) -> Iterator[str]:
    rows, omissions = table.leading(report.rows, top)
    columns = table.useful_columns(rows)
    body = [[*table.cells(row.usage, columns), table.title(row)] for row in rows]
    yield from table.aligned([[*table.headings(columns), "name"], *body])
    for line in omissions:
        yield f"{line}; `gpuprobe report --top 0` shows all"
    yield from row_footnotes(rows, columns)
    findings = [printable(f"{row.name}: {finding.message}") for row in rows for finding in row.findings]
    if findings:
        yield from ("", *findings)


def print_report(report: Report, gpus: Sequence[Curves], file: TextIO, top: int = table.TOP) -> None:
    """Print the table, and a plot as wide as the terminal."""
    screen = os.get_terminal_size(file.fileno()).columns if file.isatty() else 0
    blocks = BLOCKS if (file.encoding or "utf-8").lower().startswith("utf") else ASCII_BLOCKS
    lines = [f"gpuprobe: {table.headline(report)}", "", *_table(report, top)]
    if gpus:
        lines += ["", *plot(gpus, min(screen or _WIDTH, _MAX_WIDTH), blocks)]
    print_lines(lines, file)


def _change_cells(change: RowChange) -> list[str]:
    added = [table.ADDED.text(row.usage) if row else "-" for row in (change.old, change.new)]
    differences = [change.text(column.figure) for column in _COMPARED]
    return [change.verdict, *added, *differences, table.title(change.rows[-1])]


def _largest_changes(changes: Sequence[RowChange], top: int) -> Sequence[RowChange]:
    if not top:
        return changes
    shown = []
    for verdict in VERDICTS:
        if verdict != "same":
            shown += [change for change in changes if change.verdict == verdict][:top]
    return shown


def _tally(changes: Sequence[RowChange]) -> str:
    counts = Counter(change.verdict for change in changes)
    return ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in VERDICTS if counts[verdict])


def comparison_lines(old: Report, new: Report, changes: Sequence[RowChange], top: int) -> Iterator[str]:
    """The `top` largest changes of each verdict, or with 0 every row."""
    for word, report in (("old", old), ("new", new)):
        yield f"{word}: {printable(report.summaries[0].path)}, {table.headline(report)}"
    whole, *parts = changes
    shown = [whole, *_largest_changes(parts, top)]
    heading = ["", "old added", "new added", *(f"+/- {column.heading}" for column in _COMPARED), "name"]
    yield ""
    yield from table.aligned([heading, *map(_change_cells, shown)])
    yield from row_footnotes([row for change in shown for row in change.rows], _COMPARED)
    if parts:
        yield ""
        yield _tally(parts) + ("; --top 0 shows all" if len(shown) < len(changes) else "")
