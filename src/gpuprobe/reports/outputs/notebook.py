"""A recording's table and chart for a notebook: small, static, and with no need of an extra."""

import itertools
from collections.abc import Iterator, Sequence
from html import escape

from gpuprobe._text import printable
from gpuprobe.reports import table
from gpuprobe.reports.footnotes import row_footnotes
from gpuprobe.reports.report import Report
from gpuprobe.reports.timeline.averages import highest
from gpuprobe.reports.timeline.curves import Curves, curves, of_interest
from gpuprobe.reports.timeline.memory import HOLDS
from gpuprobe.units import format_duration, format_size

_COLUMNS, _PIXELS = 320, 2
_LEFT, _TOP, _BANDS, _MEMORY, _LOAD, _SPACE = 70, 20, 16, 100, 30, 10
_WIDTH = _COLUMNS * _PIXELS
_JOB, _HELD, _OTHERS, _BUSY = "#3b76d9", "#e3a32b", "#9aa4b2", "#2a9d78"
_UNKNOWN = "url(#gpuprobe-unknown)"
_HATCH = (
    '<pattern id="gpuprobe-unknown" width="6" height="6" patternUnits="userSpaceOnUse">'
    '<path d="M0 0L6 6" stroke="#8888"/></pattern>'
)
_BAND_COLOURS = ("#7c9fe0", "#7cc4ad", "#c9a0dc", "#e6b980")


def _text(x: float, y: float, text: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(printable(text))}</text>'


def _area(values: Sequence[float | None], top: float, floor: int, height: int, colour: str) -> str:
    """A bar for each run of equal values. An unknown one has no baseline either."""
    x, path = _LEFT, ""
    for value, run in itertools.groupby(values):
        width = len(list(run)) * _PIXELS
        if value is not None:
            path += f"M{x} {floor + 1}v-{1 + min(1, value / top) * height:.1f}h{width}V{floor + 1}z"
        x += width
    return f'<path d="{path}" fill="{colour}"/>'


def _bands(report: Report) -> Iterator[str]:
    """Those wide enough to see, the shorter over the longer."""
    scale = _WIDTH / (report.duration or 1)
    keys = dict.fromkeys(key for key, _ in report.bands)
    colours = dict(zip(keys, itertools.cycle(_BAND_COLOURS), strict=False))
    bands = [
        ((end - start) * scale, _LEFT + (start - report.extent[0]) * scale, key)
        for (key, _), own in report.bands.items()
        for start, end in own
        if key.kind != "run" and (end - start) * scale >= _PIXELS
    ]
    for width, x, key in sorted(bands, key=lambda band: -band[0]):
        name = escape(printable(key.name))
        yield (
            f'<svg x="{x:.1f}" y="0" width="{width:.1f}" height="{_BANDS}"><title>{name}</title>'
            f'<rect width="100%" height="100%" fill="{colours[key]}" stroke="#fff"/>'
            + (f'<text x="3" y="12" fill="#111">{name}</text>' if width > 30 else "")
            + "</svg>"
        )


def _hatched(values: Sequence[float | None], floor: int, height: int) -> str:
    """Marks where the values are unknown."""
    return _area([1 if value is None else None for value in values], 1, floor, height, _UNKNOWN)


def _panel(drawn: Curves) -> Iterator[str]:
    points, about = drawn.memory, drawn.gpu.about
    without_holds = [point.job and point.job - point.parts.get(HOLDS, 0) for point in points]
    layers = {
        _OTHERS: drawn.memory_in_slots([point.used for point in points], _COLUMNS),
        _HELD: drawn.memory_in_slots([point.job for point in points], _COLUMNS),
        _JOB: drawn.memory_in_slots(without_holds, _COLUMNS),
    }
    floor, top = _TOP + _MEMORY, about.total or highest(layers[_OTHERS]) or 1
    yield _text(_LEFT, _TOP - 6, f"{drawn.gpu.label}  {about.name}")
    yield _text(_LEFT - 6, _TOP + 10, format_size(top), "end")
    yield _text(_LEFT - 6, floor + _SPACE + 10, "100% load", "end")
    for y, height in ((_TOP, _MEMORY), (floor + _SPACE, _LOAD)):
        yield f'<rect x="{_LEFT}" y="{y}" width="{_WIDTH}" height="{height}" fill="#8881"/>'
    yield _hatched(layers[_OTHERS], floor, _MEMORY)
    for colour, sizes in layers.items():
        yield _area(sizes, top, floor, _MEMORY, colour)
    loads = drawn.work_in_slots([work.job_load for work in drawn.work], _COLUMNS)
    yield _area(loads, 100, floor + _SPACE + _LOAD, _LOAD, _BUSY)
    yield _hatched(loads, floor + _SPACE + _LOAD, _LOAD)


def _chart(report: Report) -> str:
    gpus = of_interest(curves(report))
    if not gpus:
        return ""
    pitch = _TOP + _MEMORY + _LOAD + 2 * _SPACE
    bottom = _BANDS + pitch * len(gpus) + 6
    panels = (
        f'<g transform="translate(0 {_BANDS + pitch * place})">{"".join(_panel(gpu))}</g>'
        for place, gpu in enumerate(gpus)
    )
    legend = "".join(
        f'<tspan dx="10" fill="{colour}">■</tspan> {name}'
        for colour, name in ((_JOB, "the job"), (_HELD, "holds"), (_OTHERS, "others, or owner unknown"))
    )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" role="img" aria-label="GPU memory and load over time" '
        f'width="{_LEFT + _WIDTH}" viewBox="0 0 {_LEFT + _WIDTH} {bottom + 6}" fill="currentColor" '
        f'style="max-width:100%;font:11px sans-serif">{"".join([_HATCH, *_bands(report), *panels])}'
        f"{_text(_LEFT, bottom, '0')}{_text(_LEFT + _WIDTH, bottom, format_duration(report.duration), 'end')}"
        f'<text x="{_LEFT + _WIDTH // 2}" y="{bottom}" text-anchor="middle">'
        f"{legend} · hatched: unknown</text></svg>"
    )


def _table_row(tag: str, name: str, figures: Sequence[str]) -> str:
    others = "".join(
        f'<{tag} style="text-align:right;padding-left:1em">{escape(text)}</{tag}>' for text in figures
    )
    return f'<tr><{tag} style="text-align:left">{escape(name)}</{tag}>{others}</tr>'


def fragment(report: Report) -> str:
    """An HTML fragment with no scripts."""
    rows, omissions = table.leading(report.rows, table.TOP)
    shown = table.useful_columns(rows)
    body = (_table_row("td", table.title(row), table.cells(row.usage, shown)) for row in rows)
    notes = "<br>".join(escape(line) for line in (*omissions, *row_footnotes(rows, shown)))
    return (
        # The classes keep MathJax from reading a name with dollar signs as a formula.
        f'<div class="tex2jax_ignore mathjax_ignore"><p><b>gpuprobe</b>: {escape(table.headline(report))}</p>'
        f"<table><thead>{_table_row('th', 'name', table.headings(shown))}</thead>"
        f"<tbody>{''.join(body)}</tbody></table><p><small>{notes}</small></p>{_chart(report)}</div>"
    )
