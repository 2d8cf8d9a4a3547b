"""The lines under every table: what its signs mean, why figures are unknown, and how far to trust them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from gpuprobe._text import printable
from gpuprobe.accounting import Usage, wording
from gpuprobe.reports.rows import Row
from gpuprobe.reports.table import TIME, Column
from gpuprobe.units import UNKNOWN

PARTIAL = "only the time that had readings"
_SHARED_ROW = "a row that several ranks or workers share has the largest one's figures"


def is_partial(usage: Usage) -> bool:
    """Whether it has memory figures although some of its time could not be measured."""
    return bool(usage.reason) and usage.footprint is not None and not usage.lower_bound


def _estimate_note(column: Column) -> str:
    if column.figure == "load":
        return f"~ load: {wording.SHARED}" if column.marks_estimates else f"load is {wording.SHARED}"
    return f"~ memory: {wording.SAMPLED}" if column.marks_estimates else f"peaks are {wording.SAMPLED}"


def _doubts(usage: Usage, columns: Sequence[Column]) -> Iterator[str]:
    """Why known figures are less than they seem."""
    for column in columns:
        sign = column.sign(usage)
        if sign == ">=":
            yield wording.LOWER_BOUND
        elif sign:
            yield _estimate_note(column)
    if usage.new_context:
        yield wording.NEW_CONTEXT
    if is_partial(usage):
        yield f"some figures cover {PARTIAL}: {usage.reason}"


def _unknowns(usages: Sequence[Usage], columns: Sequence[Column]) -> Iterator[str]:
    """A line for each reason. It names the columns, unless it is about all of them."""
    affected: defaultdict[str, set[str]] = defaultdict(set)
    for usage in usages:
        for column in columns:
            if reason := column.why_unknown(usage):
                affected[reason].add(column.heading)
    every = [column.heading for column in columns if column is not TIME]
    for reason, headings in affected.items():
        named = "" if len(headings) == len(every) else " " + ", ".join(sorted(headings, key=every.index))
        yield f"{UNKNOWN}{named}: {reason}"


def attribution_notes(usages: Sequence[Usage]) -> list[str]:
    """How memory was known to be the job's, where that was not by PID."""
    examples = {usage.attribution: usage for usage in usages}
    return list(filter(None, map(wording.attribution_note, examples.values())))


def footnotes(usages: Sequence[Usage], columns: Sequence[Column]) -> list[str]:
    """For a table with these figures in these columns. Each note is there once."""
    doubts = [note for usage in usages for note in _doubts(usage, columns)]
    notes = dict.fromkeys([*doubts, *_unknowns(usages, columns), *attribution_notes(usages)])
    return [printable(note) for note in notes]


def row_footnotes(rows: Sequence[Row], columns: Sequence[Column]) -> list[str]:
    """`footnotes`, and what it means if several workers ran one row."""
    notes = footnotes([row.usage for row in rows], columns)
    if any(len(row.sources) > 1 for row in rows):
        notes.append(_SHARED_ROW)
    return notes
