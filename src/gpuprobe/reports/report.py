"""One or more recordings on one time axis: what every view is made from."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from gpuprobe.accounting import Usage, combine
from gpuprobe.driver import GPU
from gpuprobe.errors import InvalidValue
from gpuprobe.recording import RecordedSpan, Source
from gpuprobe.reports.recording import Recording
from gpuprobe.reports.rows import Row, Table, tabulate

Recordings = Recording | Iterable[Recording]


@dataclass(frozen=True)
class ShownCard:
    card: GPU
    host: str
    label: str
    """Such as `GPU 0`, with the host if the report has several."""


class Report:
    """Times are seconds from the earliest recording's start, by each host's wall clock."""

    def __init__(self, recordings: Recordings) -> None:
        self.recordings: Sequence[Recording] = (
            [recordings] if isinstance(recordings, Recording) else list(recordings)
        )
        if not self.recordings:
            raise InvalidValue("there is nothing to report; give at least one recording")
        self.simulated = any(recording.simulated for recording in self.recordings)
        self.started = min(recording.started for recording in self.recordings)
        self.sources = [source for recording in self.recordings for source in recording.sources]
        self.hosts = list(dict.fromkeys(source.host for source in self.sources))

    def offset(self, recording: Recording) -> float:
        return recording.started - self.started

    @cached_property
    def extent(self) -> tuple[float, float]:
        """From the first source's start, which is once its sampler is ready, to the last one's end."""
        windows = [window for each in self.table.windows.values() for window in each]
        return min((start for start, _ in windows), default=0.0), max(
            (end for _, end in windows), default=0.0
        )

    @property
    def duration(self) -> float:
        return self.extent[1] - self.extent[0]

    @cached_property
    def usage(self) -> Usage:
        """With several ranks or workers, the largest one's figures."""
        return combine((recording.usage for recording in self.recordings), "beside")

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
    def cards(self) -> dict[str, ShownCard]:
        """The cards that were followed, by UUID, in order of host and index."""
        cards = {}
        for source in sorted(self.sources, key=lambda source: source.host):
            for card in source.gpus:
                label = self._on_host(source.host, card.label)
                if card.uuid in self.usage.devices:
                    cards[card.uuid] = ShownCard(card, source.host, label)
        return cards

    def spans(self) -> Iterator[tuple[RecordedSpan, float]]:
        """Each run, stage, test and fixture, with the offset of its times. Read as they are needed."""
        for recording in self.recordings:
            offset = self.offset(recording)
            yield from ((span, offset) for span in recording.iter_spans() if span.kind != "phase")

    @cached_property
    def table(self) -> Table:
        return tabulate(self.recordings, self.spans(), self.labels)

    @cached_property
    def whole(self) -> Row:
        runs = self.table.of_kind("run")
        usage = replace(self.usage, duration=self.duration)
        return Row(
            "total",
            "whole run",
            usage,
            sources=[row.name for row in runs],
            finished=all(row.finished for row in runs),
        )

    @property
    def rows(self) -> list[Row]:
        """The whole run; each rank or worker, if there are several; then stages, tests and fixtures."""
        several = len(self.table.of_kind("run")) > 1
        return [self.whole, *(row for row in self.table.rows if several or row.kind != "run")]
