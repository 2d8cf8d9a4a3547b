"""One row for each test and wider fixture in a recording."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from gpuprobe import Recording, Usage
from gpuprobe.accounting import combine
from gpuprobe.recording import RecordedSpan, Sample, Source


class TestRow(NamedTuple):
    key: str
    outcome: str
    worker: str | None
    usage: Usage
    phases: Mapping[str, RecordedSpan]


class FixtureRow(NamedTuple):
    key: str
    name: str
    scope: str
    usage: Usage


@dataclass(frozen=True)
class Rows:
    recording: Recording
    tests: list[TestRow]
    fixtures: list[FixtureRow]

    def neighbours(self) -> int | None:
        """The most that others held on one card during a test. Workers are no neighbours of each other."""
        seen = [row.usage.others for row in self.tests if row.usage.others is not None]
        sources = self.recording.sources
        if not any(seen) or len(sources) == 1:
            return max(seen, default=None)
        used = {uuid for row in self.tests for uuid, card in row.usage.devices.items() if card.footprint}
        ours = {source.matched or source.pid for source in sources}
        states: set[tuple[int, tuple[tuple[int, int | None], ...]]] = set()
        for event in self.recording.events():
            if isinstance(event, Sample) and event.processes is not None and (event.uuid in used or not used):
                ours.update(filter(event.is_the_jobs, event.processes))
                states.add((event.hidden, tuple(event.processes.items())))
        return max(
            (
                hidden + sum(size or 0 for pid, size in processes if pid not in ours)
                for hidden, processes in states
            ),
            default=None,
        )


def make_rows(recording: Recording, outcomes: Mapping[str, str], write_error: str | None) -> Rows:
    """A test that ran several times has the figures of the run that gave its outcome."""
    tests: dict[str, tuple[RecordedSpan, dict[str, RecordedSpan]]] = {}
    phases: dict[Source, dict[str, RecordedSpan]] = {}
    fixtures: dict[str, list[RecordedSpan]] = {}
    for span in recording.spans:  # in order of ending, so a test comes just after its phases
        if span.kind == "phase":
            phases.setdefault(span.source, {})[span.name] = span
        elif span.kind == "test":
            own = phases.pop(span.source, {})
            if not span.tags.again:
                tests[span.name] = span, own
        elif span.kind == "fixture":
            fixtures.setdefault(span.tags.key or "", []).append(span)

    reason = (
        f"the recording could not be written: {write_error}" if write_error else "the test was not recorded"
    )
    missing = Usage(0.0, reason=reason, load_reason=reason, simulated=recording.simulated)

    def test_row(key: str, outcome: str) -> TestRow:
        if key not in tests:
            return TestRow(key, outcome, None, missing, {})
        span, own = tests[key]
        return TestRow(key, outcome, span.source.label, span.usage, own)

    return Rows(
        recording,
        [test_row(key, outcome) for key, outcome in outcomes.items()],
        [
            FixtureRow(key, spans[0].name, spans[0].tags.scope or "", combine(span.usage for span in spans))
            for key, spans in fixtures.items()
        ],
    )
