"""What grew and shrank between two reports, by stage or test. Pure."""

from dataclasses import dataclass
from typing import Literal, get_args

from gpuprobe.accounting import wording
from gpuprobe.reports.report import Report
from gpuprobe.reports.rows import Key, Row
from gpuprobe.units import MIB, UNKNOWN

Verdict = Literal["grew", "shrank", "new", "gone", "unknown", "same"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
"""In the order in which they are shown."""


@dataclass(frozen=True)
class RowChange:
    """One row in the old report and the new. At least one of them has it."""

    key: Key
    old: Row | None
    new: Row | None

    @property
    def rows(self) -> list[Row]:
        """Those that exist, the old one first."""
        return [row for row in (self.old, self.new) if row]

    def difference(self, figure: str) -> float | None:
        """New less old, of an attribute of `Usage`."""
        if self.old is None or self.new is None:
            return None
        old, new = getattr(self.old.usage, figure), getattr(self.new.usage, figure)
        return None if old is None or new is None else new - old

    def text(self, figure: str) -> str:
        """The difference, with its sign and unit."""
        difference = self.difference(figure)
        if difference is None:
            return UNKNOWN if self.old and self.new else "-"
        size = wording.format_value(figure, abs(difference))
        if size == wording.format_value(figure, 0):
            return size
        return f"+{size}" if difference > 0 else f"-{size}"

    @property
    def growth(self) -> float | None:
        """Of `added`. A stage that adds the same to a higher start has grown too, but a test has not."""
        added = self.difference("added")
        if added is not None and abs(added) < MIB and self.key.kind in ("stage", "total"):
            return self.difference("peak")
        return added

    @property
    def verdict(self) -> Verdict:
        """A lower bound can be shown to be the larger, but never the smaller or the same."""
        if self.old is None or self.new is None:
            return "gone" if self.old else "new"
        growth = self.growth
        if growth is None:
            return "unknown"
        if growth >= MIB:
            return "unknown" if self.old.usage.lower_bound else "grew"
        if growth <= -MIB:
            return "unknown" if self.new.usage.lower_bound else "shrank"
        return "unknown" if any(row.usage.lower_bound for row in self.rows) else "same"


def _place(change: RowChange) -> tuple[bool, int, float]:
    size = change.growth or change.rows[-1].usage.added or 0
    return change.key.kind != "total", VERDICTS.index(change.verdict), -abs(size)


def compare(old: Report, new: Report) -> list[RowChange]:
    """The whole run first, then what grew most. Ranks' and workers' own rows are left out."""
    before, after = ({row.key: row for row in each.rows if row.kind != "run"} for each in (old, new))
    return sorted((RowChange(key, before.get(key), after.get(key)) for key in after | before), key=_place)
