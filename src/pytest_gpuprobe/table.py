"""The lines of `--gpu-report`: which rows and columns of the one table it shows, and its closing tally."""

from collections import Counter
from collections.abc import Iterator, Sequence

from gpuprobe import Usage, format_size, printable
from gpuprobe._text import counted
from gpuprobe.reports import table
from gpuprobe.reports.footnotes import attribution_notes, row_footnotes
from gpuprobe.reports.recording import report_of
from gpuprobe.reports.rows import Row
from pytest_gpuprobe.rows import SuiteRows

_COLUMNS = (table.ADDED, table.PEAK, table.KEPT, table.FOOTPRINT, table.LOAD, table.TIME)


def used_gpu(usage: Usage) -> bool:
    """Whether anything says so. A lower bound does, also where nothing was seen."""
    return bool(usage.added or usage.kept or usage.load or usage.new_context or usage.lower_bound)


def _gpus_used(rows: Sequence[Row]) -> set[str]:
    return {uuid for row in rows for uuid, gpu in row.usage.devices.items() if gpu.footprint}


def _name(row: Row) -> str:
    if row.kind == "fixture":
        return table.with_remarks(row.name, [row.key.scope or "", *table.place(row)])
    return table.with_remarks(row.name, [] if row.outcome == "passed" else [str(row.outcome)])


def _largest(rows: Sequence[Row], top: int) -> list[Row]:
    return sorted(rows, key=lambda row: (-table.size_rank(row.usage), row.key.name))[: top or None]


def _section(noun: str, shown: Sequence[Row], count: int) -> Iterator[str]:
    if shown:
        body = [[*table.cells(row.usage, _COLUMNS), _name(row)] for row in shown]
        yield from table.aligned([[*table.headings(_COLUMNS), noun], *body])
    if len(shown) < count:
        yield f"and {counted(count - len(shown), 'more ' + noun)}; --gpu-report-top=0 shows all"


def _neighbours(rows: SuiteRows) -> int | None:
    """The most that others had on one GPU. Only if they may be workers must the samples be read."""
    report = report_of(rows.recording)
    most = max((row.usage.others for row in rows.tests if row.usage.others is not None), default=None)
    if not most or len(report.usages) == 1:
        return most
    from gpuprobe.reports.timeline.streams import most_of_neighbours

    return most_of_neighbours(report, _gpus_used(rows.tests) or report.gpus)


def _amount(size: int | None) -> str:
    if size is None:
        return "an unknown amount"
    return f"up to {format_size(size)}" if size else "nothing"


def _tally(ran: Sequence[Usage], neighbours: int | None) -> Iterator[str]:
    """What there is to say of the tests that have no line."""
    idle = sum(usage.added is not None and not used_gpu(usage) for usage in ran)
    yield f"{idle} of {counted(len(ran), 'test')} never used the GPU. Neighbours held {_amount(neighbours)}."
    for reason, count in Counter(usage.reason for usage in ran if not _is_measured(usage)).items():
        yield f"{counted(count, 'test')} n/a: {reason}."


def _is_measured(usage: Usage) -> bool:
    return usage.added is not None or usage.lower_bound


def _tests_to_list(rows: SuiteRows, top: int) -> list[Row]:
    measured = [row for row in rows.tests if _is_measured(row.usage)]
    return [row for row in measured if used_gpu(row.usage)] if top else measured


def _gpu_lines(rows: SuiteRows, listed: Sequence[Row]) -> Iterator[str]:
    used = _gpus_used(listed)
    for uuid, gpu in rows.recording.cards.items():
        if uuid in used:
            yield f"{gpu.label}: {gpu.name}, {format_size(gpu.total)}"


def lines(rows: SuiteRows, top: int) -> list[str]:
    """The `top` tests and fixtures that added most. With 0 it has all tests, idle ones too."""
    tests, fixtures = _tests_to_list(rows, top), [row for row in rows.fixtures if used_gpu(row.usage)]
    shown_tests, shown_fixtures = _largest(tests, top), _largest(fixtures, top)
    ran = [row.usage for row in rows.tests if row.outcome != "skipped"]
    notes = [*row_footnotes(shown_tests + shown_fixtures, _COLUMNS), *attribution_notes(ran)]
    text = [
        *_gpu_lines(rows, tests + fixtures),
        *_section("test", shown_tests, len(tests)),
        *_section("fixture", shown_fixtures, len(fixtures)),
        *_tally(ran, _neighbours(rows)),
        *dict.fromkeys(notes),
    ]
    return [printable(line) for line in text]
