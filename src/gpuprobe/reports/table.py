"""The one table: its columns, its cells, which rows it has room for, and how it is aligned."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gpuprobe._text import counted, printable
from gpuprobe.accounting import Usage, wording
from gpuprobe.reports.report import Report
from gpuprobe.reports.rows import KINDS, Row
from gpuprobe.units import format_duration

TOP = 20
"""How many rows of each kind a table has, unless the user says otherwise."""


@dataclass(frozen=True)
class Column:
    """One figure of every row."""

    heading: str
    figure: str
    """The name of the attribute of `Usage`."""
    meaning: str
    marks_estimates: bool = True
    """If not, `~` is left to the footnote. A lower bound always has its `>=`."""

    def value(self, usage: Usage) -> float | None:
        """None if it is unknown."""
        value: float | None = getattr(usage, self.figure)
        return value

    def sign(self, usage: Usage) -> str:
        """`>=` for a lower bound, `~` for another estimate, or nothing."""
        return wording.sign(usage, self.figure)

    def text(self, usage: Usage) -> str:
        """The cell."""
        sign = self.sign(usage)
        if sign == "~" and not self.marks_estimates:
            sign = ""
        return sign + wording.format_value(self.figure, self.value(usage))

    def why_unknown(self, usage: Usage) -> str | None:
        """None if it is known."""
        if self.value(usage) is not None:
            return None
        if self.figure == "load":
            return usage.load_reason or usage.reason
        if usage.lower_bound and self.figure in ("peak", "added"):
            return usage.reason
        if usage.reason and not usage.lower_bound:
            return usage.reason
        return _USUAL_REASONS.get(self.figure, "the driver does not say whose memory is whose")


_USUAL_REASONS = {
    "energy": "the driver gives no power for this GPU",
    "room": "the driver does not say how full the GPU is",
}

TIME = Column("time", "duration", "How long it ran, over all its runs")
PEAK = Column("peak", "peak", "The most memory in use at one time, without caches, holds and context")
ADDED = Column("added", "added", "The peak less what was in use at the start")
KEPT = Column("kept", "kept", "In use at the end less at the start")
FOOTPRINT = Column("footprint", "footprint", "The driver's highest total for the job, as in nvidia-smi")
OTHERS = Column("others", "others", "The most memory that other processes had, other workers included")
LOAD = Column("load", "load", "The share of the time that the job kept the GPU busy")
ENERGY = Column("energy", "energy", "For the whole GPU")


def useful_columns(rows: Sequence[Row]) -> list[Column]:
    """Every column, but `others` only if there were any."""
    others = [OTHERS] if any(row.usage.others for row in rows) else []
    return [TIME, PEAK, ADDED, KEPT, FOOTPRINT, *others, LOAD, ENERGY]


def marks(row: Row) -> list[str]:
    """What is amiss with a row, a word for each thing."""
    words = [finding.kind for finding in row.findings]
    if row.outcome and row.outcome != "passed":
        words.append(row.outcome)
    if not row.finished:
        words.append("unfinished")
    return [printable(word) for word in dict.fromkeys(words) if word]


def place(row: Row) -> list[str]:
    """Where a fixture is defined, if its name alone does not tell it from another."""
    return [f"in {row.key.defined_in}"] if row.has_namesake and row.key.defined_in else []


def details(row: Row) -> list[str]:
    """What a row is, if its name does not say, and how often it ran."""
    words = []
    if row.kind == "fixture":
        words += [f"{row.key.scope or ''} fixture".strip(), *place(row)]
    if row.runs > 1:
        words.append(f"{row.runs:,} runs")
    return words


def with_remarks(name: str, remarks: Sequence[str]) -> str:
    """Such as `train (2 runs, unfinished)`."""
    return printable(f"{name} ({', '.join(remarks)})" if remarks else name)


def title(row: Row) -> str:
    """The row's name, and in brackets what else there is to say of it."""
    return with_remarks(row.name, [*details(row), *marks(row)])


def size_rank(usage: Usage) -> float:
    """For sorting by `added`. A lower bound of which nothing was seen is above 0; other unknowns are last."""
    if usage.added is not None:
        return usage.added
    return 0.5 if usage.lower_bound else -1


def _leading_of_kind(rows: Sequence[Row], top: int) -> list[Row]:
    ranked = sorted(rows, key=lambda row: -size_rank(row.usage))
    largest = {row.key for row in ranked[: top or None]}
    order = rows if rows[0].kind in ("run", "stage") else ranked
    return [row for row in order if row.key in largest or row.findings or not row.finished]


def leading(rows: Sequence[Row], top: int) -> tuple[list[Row], list[str]]:
    """The `top` rows of each kind by `added` and those with findings, and a line on each kind left out.

    Tests and fixtures come largest first, and the others in order of time. A `top` of 0 keeps all.
    """
    shown, omissions = [row for row in rows if row.kind not in KINDS], []
    for kind in KINDS:
        every = [row for row in rows if row.kind == kind]
        kept = _leading_of_kind(every, top) if every else []
        shown += kept
        if len(kept) < len(every):
            more = counted(len(every) - len(kept), f"more {kind}")
            omissions.append(f"{more} added no more than those shown")
    return shown, omissions


def headings(columns: Sequence[Column]) -> list[str]:
    """The cells above the figures."""
    return [column.heading for column in columns]


def cells(usage: Usage, columns: Sequence[Column]) -> list[str]:
    """One row's figures."""
    return [column.text(usage) for column in columns]


def aligned(rows: Sequence[Sequence[str]], *, name_first: bool = False) -> Iterator[str]:
    """A table's lines: figures to the right, and a name to the left.

    Users' names belong last, where no length or alphabet upsets the columns.
    """
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        if name_first:
            yield "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])
        else:
            yield "  ".join([*map(str.rjust, row[:-1], widths), row[-1]])


def simulated_remark(simulated: bool) -> str:
    """What follows a title if the figures come from the simulator."""
    return " (simulated)" if simulated else ""


def headline(report: Report) -> str:
    """Such as `1m 05s on 2 x NVIDIA H100 (simulated)`."""
    names = [gpu.about.name for gpu in report.gpus.values()]
    gpus = ", ".join(f"{names.count(name)} x {name}" for name in dict.fromkeys(names)) or "unknown GPUs"
    hosts = f" in {len(report.hosts)} hosts" if len(report.hosts) > 1 else ""
    return printable(
        f"{format_duration(report.duration)} on {gpus}{hosts}{simulated_remark(report.simulated)}"
    )
