"""Makes the data that the page's scripts draw."""

from collections.abc import Iterable, Mapping, Sequence
from operator import sub

from gpuprobe._text import printable
from gpuprobe.accounting import Usage
from gpuprobe.reports import table
from gpuprobe.reports.comparison import RowChange, compare
from gpuprobe.reports.outputs.page_records import PageColumn, PageData, PageGPU, PageLayer, PageRow
from gpuprobe.reports.report import Report
from gpuprobe.reports.rows import Key, Row
from gpuprobe.reports.timeline.curves import Curves, of_interest, resolution
from gpuprobe.reports.timeline.memory import MemoryPoint, Owner
from gpuprobe.units import MIB

_NAMED = {"ours": 8, "hold": 1, "neighbour": 3, "unattributed": 1}
"""From the bottom of the stack up: how many owners of each kind get a layer of their own."""
_REST = {
    "ours": Owner("ours", "the job's other processes"),
    "neighbour": Owner("neighbour", "other neighbours"),
}
_TICKS = 10_000
"""Times in the page are whole numbers of this many to a second."""


def _differences(numbers: list[int]) -> list[int]:
    return list(map(sub, numbers, [0, *numbers]))


def _steps(times: Iterable[float]) -> list[int]:
    return _differences([round(time * _TICKS) for time in times])


def _rounded(values: Iterable[float | None]) -> list[int | None]:
    return [None if value is None else round(value) for value in values]


def _peaks(points: Sequence[MemoryPoint]) -> dict[Owner, int]:
    peaks: dict[Owner, int] = {}
    for point in points:
        for owner, size in point.parts.items():
            if size > peaks.get(owner, -1):
                peaks[owner] = size
    return peaks


def _homes(peaks: Mapping[Owner, int]) -> dict[Owner, Owner]:
    """The layer that each owner is drawn in: its own if it is among the largest of its kind."""
    homes: dict[Owner, Owner] = {}
    for kind, room in _NAMED.items():
        owners = sorted((owner for owner in peaks if owner.kind == kind), key=lambda owner: owner.pid or 0)
        named = set(sorted(owners, key=peaks.__getitem__, reverse=True)[:room])
        homes |= {owner: owner for owner in owners if owner in named}
        homes |= {owner: _REST[kind] for owner in owners if owner not in named}
    return homes


def _layers(points: Sequence[MemoryPoint]) -> list[PageLayer]:
    homes = _homes(_peaks(points))
    sizes = {home: [0] * len(points) for home in homes.values()}
    for index, point in enumerate(points):
        for owner, size in point.parts.items():
            sizes[homes[owner]][index] += size
    return [
        PageLayer(home.kind, printable(home.name), _differences([round(size / MIB) for size in own]))
        for home, own in sizes.items()
    ]


def _sources_on(report: Report, uuid: str) -> list[int]:
    """The sources that used a GPU or, if none did, all of its host."""
    users = [
        source
        for source, usage in report.usages.items()
        if uuid in usage.devices and usage.devices[uuid].footprint != 0
    ]
    on_host = [source for source in report.sources if source.host == report.gpus[uuid].host]
    if users:
        on_host = [source for source in on_host if source.nested or source in users]
    return [report.sources.index(source) for source in on_host]


def _gpu(report: Report, drawn: Curves, shown: bool) -> PageGPU:
    about = drawn.gpu.about
    load = _rounded(work.load for work in drawn.work)
    job_load = _rounded(work.job_load for work in drawn.work)
    return PageGPU(
        label=printable(drawn.gpu.label),
        name=printable(about.name),
        uuid=printable(about.uuid),
        mib=about.total and about.total / MIB,
        shown=shown,
        sources=_sources_on(report, about.uuid),
        times=_steps(point.time for point in drawn.memory),
        layers=_layers(drawn.memory),
        gaps={index: printable(point.reason) for index, point in enumerate(drawn.memory) if point.reason},
        work_times=_steps(work.time for work in drawn.work),
        load=load,
        job_load=None if job_load == load else job_load,
        power=_rounded(work.watts for work in drawn.work),
    )


def _gpu_most_added_to(usage: Usage, uuids: list[str]) -> int | None:
    if not usage.added:
        return None
    uuid = max(usage.devices, key=lambda uuid: usage.devices[uuid].added or 0)
    return uuids.index(uuid) if uuid in uuids else None


class _PageTable:
    """Makes the rows, and numbers the reasons, which thousands of them may share."""

    def __init__(self, report: Report, columns: Sequence[table.Column]) -> None:
        self._uuids, self._columns = list(report.gpus), columns
        self.reasons: dict[str, int] = {}

    def _value(self, value: float | None, reason: str | None) -> float | list[int]:
        if value is not None:
            return round(value, 4)
        return [self.reasons.setdefault(printable(reason or ""), len(self.reasons))]

    def row(self, row: Row) -> PageRow:
        usage = row.usage
        return PageRow(
            kind=row.kind,
            name=printable(row.name),
            texts=table.cells(usage, self._columns),
            values=[self._value(column.value(usage), column.why_unknown(usage)) for column in self._columns],
            details=[printable(detail) for detail in table.details(row)],
            marks=table.marks(row),
            findings=[printable(finding.message) for finding in row.findings],
            gpu=_gpu_most_added_to(usage, self._uuids),
        )

    def add_changes(self, rows: Mapping[Key, PageRow], changes: Sequence[RowChange]) -> None:
        by_key = {change.key: change for change in changes}
        for key, row in rows.items():
            self._add_change(row, by_key.get(key))

    def _add_change(self, row: PageRow, change: RowChange | None) -> None:
        difference = change.difference("added") if change else None
        row.texts.append(change.text("added") if change else "")
        row.values.append(self._value(difference, "unknown, or absent, in one of the recordings"))
        if change and change.verdict in ("grew", "shrank", "new"):
            row.marks.append(change.verdict)


def _add_bands(report: Report, rows: Mapping[Key, PageRow]) -> None:
    for (key, source), bands in report.bands.items():
        if key in rows:
            times = _steps(time for band in sorted(bands) for time in band)
            rows[key].windows[report.sources.index(source)] = times


def page_data(report: Report, rows: Sequence[Row], gpus: Sequence[Curves], old: Report | None) -> PageData:
    """With `old`, the table gets a column of changes."""
    columns = table.useful_columns(rows)
    headings = [PageColumn(column.heading, column.meaning) for column in columns]
    page_table = _PageTable(report, columns)
    page_rows = {row.key: page_table.row(row) for row in rows}
    _add_bands(report, page_rows)
    if old:
        headings.append(PageColumn("change", "How much more it added than in the old recording"))
        page_table.add_changes(page_rows, compare(old, report))
    shown = [drawn.gpu for drawn in of_interest(gpus)]
    return PageData(
        ticks=_TICKS,
        extent=report.extent,
        resolution=resolution(report),
        sources=[printable(label) for label in report.labels.values()],
        gpus=[_gpu(report, drawn, drawn.gpu in shown) for drawn in gpus],
        columns=headings,
        rows=list(page_rows.values()),
        reasons=list(page_table.reasons),
    )
