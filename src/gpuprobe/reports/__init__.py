"""Views of recordings: a terminal summary, a page, a notebook's display, TensorBoard, and data files.

`summary` reads a recording once, `report` makes rows of some summaries, and `timeline` merges their samples.
`table` and `footnotes` put rows into words. Each module of `outputs` shows a report, and loads on first use.
"""

import sys
from typing import TextIO

from gpuprobe.recording.writer import StrPath
from gpuprobe.reports.extras import require_html, require_tensorboard
from gpuprobe.reports.fields import figures_json
from gpuprobe.reports.files import check_writable, write_atomically
from gpuprobe.reports.recording import Recording, Recordings, report_of
from gpuprobe.reports.table import TOP

__all__ = [
    "check_writable",
    "figures_json",
    "notebook_html",
    "print_summary",
    "require_html",
    "require_tensorboard",
    "write_atomically",
    "write_html",
    "write_tensorboard",
]


def print_summary(recording: Recordings, file: TextIO | None = None, *, top: int = TOP) -> None:
    """Print the table and a compact plot, by default to standard error. A `top` of 0 shows every row."""
    from gpuprobe.reports.outputs.terminal import print_report
    from gpuprobe.reports.timeline.curves import curves

    report = report_of(recording)
    print_report(report, curves(report), file or sys.stderr, top)


def write_html(recordings: Recordings, path: StrPath, title: str | None = None) -> None:
    """Write one page for a recording, or for several on one time axis. Needs the `html` extra."""
    from gpuprobe.reports.outputs.page import page
    from gpuprobe.reports.timeline.curves import curves

    require_html()
    report = report_of(recordings)
    write_atomically(path, page(report, curves(report), title))


def write_tensorboard(recordings: Recordings, folder: StrPath) -> None:
    """Write memory, load and power as `gpu_timeline/<gpu>/...`, with milliseconds as the step.

    Each point is the maximum of its slot of time, and an unknown one is left out. Give it a folder that no
    live writer uses: TensorBoard may follow only one file of a folder.
    """
    from gpuprobe.reports.outputs.tensorboard import write_events

    write_events(report_of(recordings), folder)


def notebook_html(recording: Recording) -> str:
    """A recording's table and chart, as an HTML fragment with no scripts."""
    return recording._repr_html_()
