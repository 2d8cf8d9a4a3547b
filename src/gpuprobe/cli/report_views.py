"""What `gpuprobe report` can make of its files, by the option that asks for it."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from typing import TextIO

from gpuprobe.reports.comparison import compare
from gpuprobe.reports.outputs import exports, page, tensorboard, terminal, trace
from gpuprobe.reports.recording import read, report_of
from gpuprobe.reports.table import TOP
from gpuprobe.reports.timeline.curves import Curves, curves

Texts = Mapping[str, Callable[[], Iterable[str]]]
"""By option, what makes that output's text, piece by piece."""


class ReportViews:
    """Recordings on one time axis."""

    def __init__(self, paths: Iterable[str], title: str | None) -> None:
        self._report = report = report_of(map(read, paths))
        self.texts: Texts = {
            "html": lambda: page.page(report, self._curves, title),
            "json": partial(exports.report_json, report),
            "csv": partial(exports.report_csv, report),
            "timeline": partial(exports.timeline_csv, report),
            "trace": partial(trace.trace, report),
        }

    @cached_property
    def _curves(self) -> list[Curves]:
        return curves(self._report)

    def write_tensorboard(self, folder: str) -> None:
        """The one output that is a folder."""
        tensorboard.write_events(self._report, folder)

    def show(self, file: TextIO, top: int | None) -> None:
        """Print the table and the plot."""
        terminal.print_report(self._report, self._curves, file, TOP if top is None else top)


class ComparisonViews:
    """An old recording beside a new one."""

    def __init__(self, old_path: str, new_path: str, *, title: str | None) -> None:
        self._old = old = report_of(read(old_path))
        self._new = new = report_of(read(new_path))
        self._changes = compare(old, new)
        simulated = old.simulated or new.simulated
        self.texts: Texts = {
            "html": lambda: page.page(new, curves(new), title, old),
            "json": partial(exports.comparison_json, self._changes, simulated),
            "csv": partial(exports.comparison_csv, self._changes, simulated),
        }

    def show(self, file: TextIO, top: int | None) -> None:
        """Print the table of changes."""
        lines = terminal.comparison_lines(self._old, self._new, self._changes, TOP if top is None else top)
        terminal.print_lines(lines, file)
