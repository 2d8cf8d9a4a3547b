"""What grew and shrank between two reports, by stage or test. Pure."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from gpuprobe._text import printable
from gpuprobe.accounting import wording
from gpuprobe.reports import cells
from gpuprobe.reports.report import Report
from gpuprobe.reports.rows import Key, Row
from gpuprobe.units import MIB, UNKNOWN

Verdict = Literal["grew", "shrank", "new", "gone", "unknown", "same"]
_ORDER: tuple[Verdict, ...] = ("grew", "shrank", "new", "gone", "unknown", "same")
_COLUMNS = {column.figure: column for column in cells.COLUMNS}


@dataclass(frozen=True)
class Change:
    key: Key
    old: Row | None
    new: Row | None

    def difference(self, figure: str) -> float | None:
        if self.old is None or self.new is None:
            return None
        old, new = (_COLUMNS[figure].value(row.usage) for row in (self.old, self.new))
        return None if old is None or new is None else new - old

    def text(self, figure: str) -> str:
        difference = self.difference(figure)
        if difference is None:
            return UNKNOWN if self.old and self.new else "-"
        size = wording.format_value(figure, abs(difference))
        return size if size == wording.format_value(figure, 0) else f"{'+' if difference > 0 else '-'}{size}"

    @property
    def growth(self) -> float | None:
        """Of `added`. A stage that adds the same to a higher start has grown too, but a test has not."""
        added = self.difference("added")
        if added is not None and abs(added) < MIB and self.key.kind in ("stage", "total"):
            return self.difference("peak")
        return added

    @property
    def verdict(self) -> Verdict:
        if self.old is None or self.new is None:
            return "gone" if self.old else "new"
        if (growth := self.growth) is None:
            return "unknown"
        return "same" if abs(growth) < MIB else "grew" if growth > 0 else "shrank"


def compare(old: Report, new: Report) -> list[Change]:
    """The whole run first, then what grew most. Ranks' and workers' own rows are left out."""
    before, after = ({row.key: row for row in each.rows if row.kind != "run"} for each in (old, new))

    def place(change: Change) -> tuple[bool, int, float]:
        size = change.growth or (after.get(change.key) or before[change.key]).usage.added or 0
        return change.key.kind != "total", _ORDER.index(change.verdict), -abs(size)

    return sorted((Change(key, before.get(key), after.get(key)) for key in after | before), key=place)


def _line(change: Change) -> list[str]:
    added = [_COLUMNS["added"].text(row.usage) if row else "-" for row in (change.old, change.new)]
    others = [change.text(figure) for figure in ("added", "peak", "kept", "duration", "load")]
    row = change.new or change.old
    return [change.verdict, *added, *others, cells.title(row) if row else ""]


def comparison_lines(old: Report, new: Report, changes: Sequence[Change], top: int) -> Iterator[str]:
    """The `top` largest changes of each verdict, or with 0 every row."""
    for word, report in (("old", old), ("new", new)):
        yield f"{word}: {printable(report.recordings[0].path)}, {cells.headline(report)}"
    whole, *parts = changes
    shown = [whole]
    for verdict in _ORDER[: -1 if top else None]:
        shown += [change for change in parts if change.verdict == verdict][: top or None]
    heading = [
        "",
        "old added",
        "new added",
        "+/- added",
        "+/- peak",
        "+/- kept",
        "+/- time",
        "+/- load",
        "name",
    ]
    yield ""
    yield from wording.aligned([heading, *map(_line, shown)])
    rows = [row for change in shown for row in (change.old, change.new) if row]
    yield from cells.footnotes(rows, [_COLUMNS[figure] for figure in ("peak", "added", "kept", "load")])
    if parts:
        counts = Counter(change.verdict for change in parts)
        summary = ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in _ORDER if counts[verdict])
        yield ""
        yield summary + ("; --top 0 shows all" if len(shown) < len(changes) else "")
