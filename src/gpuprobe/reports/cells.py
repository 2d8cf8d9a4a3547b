"""How rows read to a person: the same columns and footnotes in the terminal, a notebook and the page."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from gpuprobe._text import counted, printable
from gpuprobe.accounting import Usage, wording
from gpuprobe.reports.report import Report
from gpuprobe.reports.rows import KINDS, Row
from gpuprobe.units import UNKNOWN, format_duration

TOP = 20
PARTIAL = "only the time that had readings"


@dataclass(frozen=True)
class Column:
    heading: str
    figure: str
    """The name of the attribute of `Usage`."""
    meaning: str

    def value(self, usage: Usage) -> float | None:
        value: float | None = getattr(usage, self.figure)
        return value

    def text(self, usage: Usage) -> str:
        return wording.format_figure(usage, self.figure)

    def why_unknown(self, usage: Usage) -> str | None:
        if self.value(usage) is not None:
            return None
        if self.figure == "load":
            return usage.load_reason or usage.reason
        if self.figure == "energy":
            return usage.reason or "the driver gives no power for this card"
        return usage.reason or "the driver does not say whose memory is whose"


COLUMNS = (
    Column("time", "duration", "How long it ran, over all its runs"),
    Column("peak", "peak", "The most memory in use at one time, without caches, holds and context"),
    Column("added", "added", "The peak less what was in use at the start"),
    Column("kept", "kept", "In use at the end less at the start"),
    Column("footprint", "footprint", "The driver's highest total for ours, as in nvidia-smi"),
    Column("others", "others", "The most memory that other processes had, other workers included"),
    Column("load", "load", "The share of the time that ours kept the card busy"),
    Column("energy", "energy", "For the whole card"),
)


def useful_columns(rows: Sequence[Row]) -> list[Column]:
    """`others` is left out if there were none."""
    return [each for each in COLUMNS if each.figure != "others" or any(row.usage.others for row in rows)]


def is_partial(usage: Usage) -> bool:
    """Whether it has memory figures although some of its time could not be measured."""
    return bool(usage.reason) and usage.footprint is not None and not usage.lower_bound


def marks(row: Row) -> list[str]:
    """What is amiss with a row, a word for each thing."""
    outcome = [row.outcome] if row.outcome not in (None, "passed") else []
    words = [*(finding.kind for finding in row.findings), *outcome, None if row.finished else "unfinished"]
    return [printable(word) for word in dict.fromkeys(words) if word]


def title(row: Row) -> str:
    """The row's name, and in brackets what else there is to say of it."""
    fixture = [f"{row.scope or ''} fixture".strip()] if row.kind == "fixture" else []
    details = [*fixture, *([f"{row.runs:,} runs"] if row.runs > 1 else []), *marks(row)]
    return printable(f"{row.name} ({', '.join(details)})" if details else row.name)


def leading(rows: Sequence[Row], top: int) -> tuple[list[Row], list[str]]:
    """The `top` rows of each kind by `added` and those with findings, and a line on each kind left out.

    Tests and fixtures come largest first, and the others in order of time. A `top` of 0 keeps all.
    """
    shown, omissions = [row for row in rows if row.kind not in KINDS], []
    for kind in KINDS:
        every = [row for row in rows if row.kind == kind]
        ranked = sorted(every, key=lambda row: (row.usage.added is None, -(row.usage.added or 0)))
        largest = {row.key for row in ranked[: top or None]}
        order = every if kind in ("run", "stage") else ranked
        kept = [row for row in order if row.key in largest or row.findings or not row.finished]
        shown += kept
        if len(kept) < len(every):
            omissions.append(
                f"{counted(len(every) - len(kept), f'more {kind}')} added no more than those shown"
            )
    return shown, omissions


def footnotes(rows: Iterable[Row], columns: Sequence[Column]) -> list[str]:
    """What `~` means, why figures are unknown, and how memory was attributed if not by PID."""
    rough: dict[str, None] = {}
    unknown: dict[str, dict[str, None]] = {}
    attributions: dict[str, None] = {}
    for row in rows:
        for column in columns:
            if reason := column.why_unknown(row.usage):
                unknown.setdefault(reason, {})[column.heading] = None
            elif row.usage.lower_bound and column.figure in ("peak", "added"):
                rough[wording.LOWER_BOUND] = None
            elif wording.is_estimate(row.usage, column.figure):
                meaning = (
                    f"load: {wording.SHARED}" if column.figure == "load" else f"memory: {wording.SAMPLED}"
                )
                rough[f"~ {meaning}"] = None
        if row.usage.new_context:
            rough[wording.NEW_CONTEXT] = None
        if row.kind != "run" and len(row.sources) > 1:
            rough["a row that several ranks or workers share has the largest one's figures"] = None
        if is_partial(row.usage):
            rough[f"the figures of a span with gaps cover {PARTIAL}"] = None
        if note := wording.attribution_note(row.usage):
            attributions[note] = None
    order = [column.heading for column in columns]
    reasons = [
        f"{UNKNOWN} {', '.join(sorted(headings, key=order.index))}: {printable(reason)}"
        for reason, headings in unknown.items()
    ]
    return [*rough, *reasons, *attributions]


def headline(report: Report) -> str:
    """Such as `1m 05s on 2 x NVIDIA H100 (simulated)`."""
    names = [shown.card.name for shown in report.cards.values()]
    cards = ", ".join(f"{names.count(name)} x {name}" for name in dict.fromkeys(names)) or "unknown cards"
    hosts = f" in {len(report.hosts)} hosts" if len(report.hosts) > 1 else ""
    return printable(
        f"{format_duration(report.duration)} on {cards}{hosts}{' (simulated)' * report.simulated}"
    )
