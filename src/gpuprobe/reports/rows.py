"""Spans as the rows of a table, and as bands on the time axis. Pure."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from gpuprobe.accounting import Usage, combine
from gpuprobe.recording import Facts, RecordedSpan, Source
from gpuprobe.reports.recording import Recording

KINDS = ("run", "stage", "test", "fixture")
_MAX_REPEATS = 20_000
"""Beyond this many bands that repeat a row, close ones are joined."""


class Key(NamedTuple):
    kind: str
    name: str
    scope: str | None = None


def key_of(span: RecordedSpan, labels: Mapping[Source, str]) -> Key:
    scope = span.tags.scope
    return Key(span.kind, labels[span.source] if span.kind == "run" else str(span.name), scope)


class Finding(NamedTuple):
    kind: str
    message: str


@dataclass(frozen=True)
class Row:
    """Every run of one stage, test or fixture: the largest memory and the time-weighted load."""

    kind: str
    name: str
    usage: Usage
    scope: str | None = None
    runs: int = 1
    """On the source that ran it most often."""
    sources: Sequence[str] = ()
    finished: bool = True
    outcome: str | None = None
    findings: Sequence[Finding] = ()

    @property
    def key(self) -> Key:
        return Key(self.kind, self.name, self.scope)


@dataclass(frozen=True)
class Table:
    rows: Sequence[Row]
    """By kind, then in order of first use."""
    windows: Mapping[tuple[Key, Source], Sequence[tuple[float, float]]]
    """When each row ran on each source."""

    def of_kind(self, kind: str) -> list[Row]:
        return [row for row in self.rows if row.kind == kind]


@dataclass
class _Runs:
    """One source's runs of one row."""

    count: int = 0
    finished: bool = True
    spans: list[RecordedSpan] = field(default_factory=list)
    windows: list[tuple[float, float]] = field(default_factory=list)


def _joined(windows: Iterable[tuple[float, float]], within: float) -> list[tuple[float, float]]:
    joined: list[tuple[float, float]] = []
    for start, end in sorted(windows):
        if joined and start - joined[-1][1] <= within:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined


def _gather(
    spans: Iterable[tuple[RecordedSpan, float]], labels: Mapping[Source, str]
) -> dict[Key, dict[Source, _Runs]]:
    """A stage can run millions of times, so its spans are not kept, and its windows are bounded."""
    gathered: dict[Key, dict[Source, _Runs]] = {}
    repeated: list[_Runs] = []
    repeats, within = 0, 0.0005
    for span, offset in spans:
        if span.kind not in KINDS or (span.kind == "run" and span.source.nested):
            continue
        runs = gathered.setdefault(key_of(span, labels), {}).setdefault(span.source, _Runs())
        runs.windows += [(start + offset, end + offset) for start, end in span.windows]
        if span.tags.again and runs.count:  # only to confirm a finding, so it has a band but no figures
            continue
        runs.count += 1
        runs.finished &= span.finished
        if span.kind != "stage":
            runs.spans.append(span)
        elif runs.count > 1:
            repeats += 1
            if runs.count == 2:
                repeated.append(runs)
        if repeats > _MAX_REPEATS:
            while True:
                for each in repeated:
                    each.windows = _joined(each.windows, within)
                repeats = sum(len(each.windows) - 1 for each in repeated)
                if repeats <= _MAX_REPEATS // 2:
                    break
                within *= 2
    return gathered


def _findings(notes: Iterable[Facts]) -> list[Finding]:
    return list(dict.fromkeys(Finding(each.kind, each.message) for note in notes for each in note.findings))


def tabulate(
    recordings: Sequence[Recording], spans: Iterable[tuple[RecordedSpan, float]], labels: Mapping[Source, str]
) -> Table:
    gathered = _gather(spans, labels)

    def row(key: Key) -> Row:
        by_source = gathered[key]
        if key.kind == "stage":
            usages = [each.stages[key.name] for each in recordings if key.name in each.stages]
        else:
            usages = [_as_one([span.usage for span in runs.spans]) for runs in by_source.values()]
        notes = [each.notes.get((key.kind, key.name), Facts()) for each in recordings]
        finished = all(runs.finished for runs in by_source.values())
        outcomes = (note.outcome for note in notes if note.outcome not in (None, "passed"))
        return Row(
            key.kind,
            key.name,
            usages[0] if len(usages) == 1 else combine(usages, "beside"),
            key.scope,
            runs=max(runs.count for runs in by_source.values()),
            sources=[label for source, label in labels.items() if source in by_source],
            finished=finished,
            outcome=next(outcomes, "passed" if finished else None) if key.kind == "test" else None,
            findings=_findings(notes),
        )

    def place(key: Key) -> tuple[int, float]:
        if key.kind == "run":
            return 0, list(labels.values()).index(key.name)
        return KINDS.index(key.kind), min(min(runs.windows)[0] for runs in gathered[key].values())

    windows = {(key, source): runs.windows for key in gathered for source, runs in gathered[key].items()}
    return Table([row(key) for key in sorted(gathered, key=place)], windows)


def _as_one(runs: Sequence[Usage]) -> Usage:
    return runs[0] if len(runs) == 1 else combine(runs)
