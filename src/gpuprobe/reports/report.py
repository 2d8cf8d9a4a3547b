"""One or more recordings on one time axis: the model that every output is made from."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from msgspec import structs

from gpuprobe.accounting import Usage, combine
from gpuprobe.driver import GPU
from gpuprobe.errors import InvalidValue
from gpuprobe.recording import Facts, NotedFinding, RecordedSpan, Source
from gpuprobe.reports.rows import KINDS, Key, Row, key_of
from gpuprobe.reports.runs import Band, LastAttempt, Runs
from gpuprobe.reports.summary import Summary


class ShownGPU(NamedTuple):
    """A GPU, and what a report calls it."""

    about: GPU
    host: str
    label: str
    """Such as `GPU 0`, with the host if the report has several."""


def _outcome(notes: Sequence[Facts], finished: bool) -> str | None:
    """A test's. One that passed needs no note."""
    for note in notes:
        if note.outcome not in (None, "passed"):
            return note.outcome
    return "passed" if finished else None


def _findings(notes: Sequence[Facts]) -> list[NotedFinding]:
    return list(dict.fromkeys(finding for note in notes for finding in note.findings))


def _with_namesakes_marked(fixtures: Sequence[Row]) -> list[Row]:
    counts = Counter(row.name for row in fixtures)
    return [structs.replace(row, has_namesake=counts[row.name] > 1) for row in fixtures]


class Report:
    """Rows, bands and GPUs. Times are seconds from the earliest recording's start, by the wall clock."""

    def __init__(self, summaries: Sequence[Summary]) -> None:
        if not summaries:
            raise InvalidValue("there is nothing to report; give at least one recording")
        self.summaries = summaries
        self.simulated = any(each.reader.header.simulated for each in summaries)
        self.started = min(each.reader.header.started for each in summaries)
        self.sources = [source for each in summaries for source in each.reader.sources.values()]
        self.hosts = list(dict.fromkeys(source.host for source in self.sources))

    def offset(self, summary: Summary) -> float:
        """When a recording starts."""
        return summary.reader.header.started - self.started

    @cached_property
    def labels(self) -> dict[Source, str]:
        """A name for each source that no other has."""
        labels = {
            source: self._on_host(source.host, source.label or f"pid {source.pid}") for source in self.sources
        }
        counts, seen = Counter(labels.values()), Counter[str]()
        for source, label in labels.items():
            seen[label] += 1
            if counts[label] > 1:
                labels[source] = f"{label} ({seen[label]})"
        return labels

    def _on_host(self, host: str, label: str) -> str:
        return f"{host} {label}" if len(self.hosts) > 1 else label

    @cached_property
    def gpus(self) -> dict[str, ShownGPU]:
        """The GPUs that were followed, by UUID, in order of host and index."""
        gpus = {}
        for source in sorted(self.sources, key=lambda source: source.host):
            for gpu in source.gpus:
                if gpu.uuid in self.usage.devices:
                    gpus[gpu.uuid] = ShownGPU(gpu, source.host, self._on_host(source.host, gpu.label))
        return gpus

    @cached_property
    def usage(self) -> Usage:
        """With several ranks or workers, the largest one's figures."""
        return combine((summary.usage for summary in self.summaries), "beside")

    @cached_property
    def usages(self) -> dict[Source, Usage]:
        """The figures of all the time of each rank or worker."""
        return {source: usage for summary in self.summaries for source, usage in summary.usages.items()}

    @cached_property
    def bands(self) -> dict[tuple[Key, Source], list[Band]]:
        """When each row ran on each source."""
        bands: defaultdict[tuple[Key, Source], list[Band]] = defaultdict(list)
        for summary in self.summaries:
            offset = self.offset(summary)
            wholes = [(self._run_key(each), each, summary.wholes[each].windows) for each in summary.usages]
            for key, source, own in (*wholes, *summary.bands()):
                bands[key, source] += [(start + offset, end + offset) for start, end in own]
        return dict(bands)

    @cached_property
    def extent(self) -> Band:
        """From the first source's start, which is once its sampler is ready, to the last one's end."""
        times = [time for bands in self.bands.values() for band in bands for time in band]
        return min(times, default=0.0), max(times, default=0.0)

    @property
    def duration(self) -> float:
        """The seconds of `extent`."""
        return self.extent[1] - self.extent[0]

    def spans(self) -> Iterator[tuple[Key, RecordedSpan, float]]:
        """Each single run but phases, with its row's key and the offset of its times. Read again, lazily."""
        for summary in self.summaries:
            offset = self.offset(summary)
            for span in summary.reader.spans():
                if span.kind == "run":
                    yield self._run_key(span.source), span, offset
                elif span.kind != "phase":
                    yield key_of(span), span, offset

    def of_kind(self, kind: str) -> list[Row]:
        """The rows of one of KINDS, in order of time."""
        return self._rows_by_kind[kind]

    @cached_property
    def whole(self) -> Row:
        """The row that covers everything."""
        runs = self.of_kind("run")
        return Row(
            Key("total", "whole run"),
            replace(self.usage, duration=self.duration),
            sources=[row.name for row in runs],
            finished=all(row.finished for row in runs),
        )

    @property
    def rows(self) -> list[Row]:
        """The whole run; each rank or worker, if there are several; then stages, tests and fixtures."""
        kinds = KINDS if len(self.of_kind("run")) > 1 else KINDS[1:]
        return [self.whole, *(row for kind in kinds for row in self.of_kind(kind))]

    def unrecorded_row(self, key: Key, usage: Usage) -> Row:
        """For a test that ran where nothing was recording. It has only what was noted of it."""
        return Row(key, usage, findings=_findings(self._notes.get((key.kind, key.name), ())))

    @cached_property
    def _rows_by_kind(self) -> dict[str, list[Row]]:
        shares: defaultdict[Key, list[Runs | LastAttempt]] = defaultdict(list)
        starts: dict[Key, float] = {}
        for summary in self.summaries:
            offset = self.offset(summary)
            for key, start, share in summary.shares():
                shares[key].append(share)
                if key not in starts or start + offset < starts[key]:
                    starts[key] = start + offset
        rows: dict[str, list[Row]] = {kind: [] for kind in KINDS}
        for key in sorted(starts, key=starts.__getitem__):
            rows[key.kind].append(self._row(key, shares[key]))
        return rows | {"run": self._run_rows(), "fixture": _with_namesakes_marked(rows["fixture"])}

    def _run_key(self, source: Source) -> Key:
        return Key("run", self.labels[source])

    def _run_rows(self) -> list[Row]:
        wholes = {source: span for each in self.summaries for source, span in each.wholes.items()}
        return [
            Row(self._run_key(source), self.usages[source], 1, [label], wholes[source].finished)
            for source, label in self.labels.items()
            if source in self.usages
        ]

    @cached_property
    def _notes(self) -> dict[tuple[str, str], list[Facts]]:
        notes = defaultdict(list)
        for summary in self.summaries:
            for subject, facts in summary.reader.notes.items():
                notes[subject].append(facts)
        return notes

    def _row(self, key: Key, shares: Sequence[Runs | LastAttempt]) -> Row:
        if len(shares) == 1:  # as nearly all of a suite's thousands of rows are
            (only,) = shares
            usage, runs, finished = only.usage(), only.count, only.finished
            sources = [self.labels[only.source]]
        else:
            usage = combine([share.usage() for share in shares], "beside")
            runs, finished = max(share.count for share in shares), all(share.finished for share in shares)
            ran_it = {share.source for share in shares}
            sources = [label for source, label in self.labels.items() if source in ran_it]
        notes = self._notes.get((key.kind, key.name), ())
        outcome = _outcome(notes, finished) if key.kind == "test" else None
        findings = _findings(notes) if notes else ()
        return Row(key, usage, runs, sources, finished, outcome, findings, shares[-1].attempt)
