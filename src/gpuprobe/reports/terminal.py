"""The table and the compact plot, as plain text."""

import math
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import TextIO

from gpuprobe._text import counted, printable
from gpuprobe.accounting import wording
from gpuprobe.reports import cells
from gpuprobe.reports.curves import Curves, columns, curves, highest, mean, of_interest
from gpuprobe.reports.readings import HOLDS, NOT_RECORDING
from gpuprobe.reports.report import Recordings, Report
from gpuprobe.units import UNKNOWN, format_duration, format_size

_BLOCKS, _ASCII = "▁▂▃▄▅▆▇█", ".:-=+*#@"
_ZERO, _GAP = "_", "?"
_WIDTH, _MAX_WIDTH = 80, 120
_LABEL, _SCALE = 9, 15
_TALL = 4


def _table(report: Report, top: int) -> Iterator[str]:
    rows, omissions = cells.leading(report.rows, top)
    shown = cells.useful_columns(rows)
    heading = [*(column.heading for column in shown), "name"]
    yield from wording.aligned(
        [heading, *([*(each.text(row.usage) for each in shown), cells.title(row)] for row in rows)]
    )
    yield from (f"{line}; `gpuprobe report --top 0` shows all" for line in omissions)
    yield from cells.footnotes(rows, shown)
    if findings := [(row, finding) for row in rows for finding in row.findings]:
        yield ""
        yield from (printable(f"{row.name}: {found.message}") for row, found in findings)


def _bars(values: Sequence[float | None], top: float, height: int, blocks: str) -> Iterator[str]:
    """Lines from the highest down. Anything above zero shows."""
    steps = len(blocks)
    for line in reversed(range(height)):
        bars = ""
        for value in values:
            level = math.ceil(min(1, value / top) * height * steps) - line * steps if value else 0
            empty = " " if line else _GAP if value is None else _ZERO
            bars += blocks[min(level, steps) - 1] if level > 0 else empty
        yield bars


def _memory(card: Curves, extent: tuple[float, float], width: int) -> dict[str, list[float | None]]:
    """Our footprint, or the whole card's if that cannot be told; then holds and others, if there were any."""
    points = card.memory
    if any(point.ours is None and point.used for point in points):
        series = {"card": [point.used for point in points]}
    else:
        series = {
            "footprint": [point.ours for point in points],
            "holds": [None if point.reason else point.parts.get(HOLDS, 0) for point in points],
            "others": [point.others for point in points],
        }
    return {
        label: columns(zip((point.time for point in points), sizes, strict=True), extent, width)
        for place, (label, sizes) in enumerate(series.items())
        if not place or any(sizes)
    }


def _strip(label: str, bars: Iterable[str], most: str) -> Iterator[str]:
    for line, text in enumerate(bars):
        yield (
            f"{'':{_LABEL}} {text}"
            if line
            else f"{label:>{_LABEL}} {text} {'max ' * (most != UNKNOWN)}{most}"
        )


def _plot(report: Report, every_card: Sequence[Curves], width: int, blocks: str) -> Iterator[str]:
    """All memory is to one scale, whose top is the most that any strip shows."""
    cards = of_interest(every_card)
    memories = [_memory(card, report.extent, width) for card in cards]
    top = highest([highest(sizes) for memory in memories for sizes in memory.values()]) or 1
    for card, memory in zip(cards, memories, strict=True):
        about = card.card.card
        yield printable(f"{card.card.label}  {about.name}") + f", {format_size(about.total)}" * bool(
            about.total
        )
        for label, sizes in memory.items():
            most = highest(sizes)
            tall = _TALL if len(cards) <= 2 else 1
            lines = max(1, math.ceil((most or 0) / top * tall))
            yield from _strip(label, _bars(sizes, top * lines / tall, lines, blocks), format_size(most))
        loads = columns(((work.time, work.our_load) for work in card.work), report.extent, width, mean)
        yield from _strip("load", _bars(loads, 100, 1, blocks), wording.format_percent(highest(loads)))
        for reason in dict.fromkeys(point.reason for point in card.memory):
            if reason and reason != NOT_RECORDING:
                yield printable(f"{'':{_LABEL}} {_GAP} {reason}")
    if cards:
        legend, end = f"{_ZERO} zero  {_GAP} unknown", format_duration(report.duration)
        yield f"{'':{_LABEL}} 0{legend.center(width - 1 - len(end))}{end}"
    if unused := len(every_card) - len(cards):
        yield f"{counted(unused, 'other card')} not used"


def print_lines(lines: Iterable[str], file: TextIO) -> None:
    """Characters that the stream's encoding lacks are spelt out."""
    text, encoding = "".join(f"{line.rstrip()}\n" for line in lines), file.encoding or "utf-8"
    file.write(text.encode(encoding, "backslashreplace").decode(encoding))
    file.flush()


def print_report(report: Report, cards: Sequence[Curves], file: TextIO, top: int = cells.TOP) -> None:
    screen = os.get_terminal_size(file.fileno()).columns if file.isatty() else 0
    width = max(30, min(screen or _WIDTH, _MAX_WIDTH) - _LABEL - _SCALE - 2)
    blocks = _BLOCKS if (file.encoding or "utf-8").lower().startswith("utf") else _ASCII
    plot = list(_plot(report, cards, width, blocks))
    heading = f"gpuprobe: {cells.headline(report)}"
    print_lines([heading, "", *_table(report, top), *([""] if plot else []), *plot], file)


def print_summary(recording: Recordings, file: TextIO | None = None, *, top: int = cells.TOP) -> None:
    """Print the table and a compact plot, by default to standard error. A `top` of 0 shows every row."""
    report = Report(recording)
    print_report(report, curves(report), file or sys.stderr, top)
