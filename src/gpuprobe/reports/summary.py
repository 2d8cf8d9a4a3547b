"""One pass over a recording's spans, which sorts them by the row that they belong to."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from gpuprobe.accounting import Usage, combine
from gpuprobe.recording import Reader, RecordedSpan, Source
from gpuprobe.reports.rows import Key, key_of
from gpuprobe.reports.runs import Band, BandLimit, LastAttempt, Runs

_NOTHING_RECORDED = "the recording ended before its first reading"


class Summary:
    """All that a report needs of one recording, but for its samples. Times are from the recording's start."""

    def __init__(self, path: str, reader: Reader) -> None:
        self.path, self.reader = path, reader
        self.wholes: dict[Source, RecordedSpan] = {}
        """The span that covers all of a source's time."""
        self._stages: dict[tuple[str, Source], Runs] = {}
        self._fixtures: dict[tuple[Key, Source], Runs] = {}
        self._tests: dict[str, LastAttempt] = {}
        self._test_runs: list[RecordedSpan] = []
        self._phases: defaultdict[Source, dict[str, RecordedSpan]] = defaultdict(dict)
        self._band_limit = BandLimit()
        for span in reader.spans():
            self._add(span)

    def _add(self, span: RecordedSpan) -> None:
        if span.kind == "stage":
            self._add_stage(span)
        elif span.kind == "phase":
            self._phases[span.source][span.name] = span
        elif span.kind == "test":
            self._add_test(span)
        elif span.kind == "fixture":
            self._fixtures.setdefault((key_of(span), span.source), Runs(span.source)).add(span)
        elif span.kind == "run":
            self.wholes[span.source] = span

    def _add_stage(self, span: RecordedSpan) -> None:
        runs = self._stages.get((span.name, span.source))
        if runs is None:
            runs = self._stages[span.name, span.source] = Runs(span.source)
        runs.add(span)
        if runs.count > 1:
            self._band_limit.note_repeat(runs)

    def _add_test(self, span: RecordedSpan) -> None:
        phases = self._phases.pop(span.source, {})  # spans come as they end, so a test just after its phases
        self._test_runs.append(span)
        if span.tags.again:  # only to confirm a finding, so it has a band but no figures
            return
        other = self._tests.get(span.name)
        if other is None or not other.began_after(span):
            self._tests[span.name] = LastAttempt(span, phases)

    def _all_runs(self) -> Iterator[tuple[Key, Runs]]:
        for (name, _), runs in self._stages.items():
            yield Key("stage", name), runs
        for (key, _), runs in self._fixtures.items():
            yield key, runs

    @property
    def outdated(self) -> bool:
        """Whether runs were merged with a context's size that later proved too large."""
        return any(runs.repeats.outdated for _, runs in self._all_runs())

    def shares(self) -> Iterator[tuple[Key, float, Runs | LastAttempt]]:
        """What each source adds to the rows of stages, fixtures and tests, and when that began."""
        for key, runs in self._all_runs():
            yield key, min(runs.bands)[0], runs
        for name, last in self._tests.items():
            yield Key("test", name), last.attempt.span.windows[0][0], last

    def bands(self) -> Iterator[tuple[Key, Source, list[Band]]]:
        """When stages, fixtures and tests ran. Every run of a test has a band."""
        for key, runs in self._all_runs():
            yield key, runs.source, runs.bands
        for span in self._test_runs:
            yield key_of(span), span.source, span.windows

    @cached_property
    def usages(self) -> dict[Source, Usage]:
        """The figures of all the time of each rank or worker."""
        return {source: span.usage for source, span in self.wholes.items() if not source.nested}

    @cached_property
    def usage(self) -> Usage:
        """The whole recording's figures. With several workers, the largest one's."""
        if self.usages:
            return combine(self.usages.values(), "beside")
        simulated = self.reader.header.simulated
        return Usage(0.0, reason=_NOTHING_RECORDED, load_reason=_NOTHING_RECORDED, simulated=simulated)


def summarize(path: str, reader: Reader) -> Summary:
    """Read the spans; a second time if need be, when each context's final size is known from the start."""
    summary = Summary(path, reader)
    return Summary(path, reader) if summary.outdated else summary
