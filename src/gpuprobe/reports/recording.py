"""`read` and `Recording`: the library's view of the report of one file."""

import os
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from gpuprobe.accounting import Usage
from gpuprobe.driver import GPU
from gpuprobe.recording import Event, Facts, Reader, RecordedSpan, Source
from gpuprobe.reports.report import Report
from gpuprobe.reports.summary import Summary, summarize


class Recording:
    """A recording as it was when opened. Only its header is read then, and the rest on first use."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._reader = Reader(path)
        self.simulated = self._reader.header.simulated
        self.started = self._reader.header.started

    @cached_property
    def _summary(self) -> Summary:
        return summarize(self.path, self._reader)

    @cached_property
    def _report(self) -> Report:
        return Report([self._summary])

    @property
    def usage(self) -> Usage:
        """The whole recording's figures. With several workers, the largest one's."""
        return self._summary.usage

    @cached_property
    def stages(self) -> dict[str, Usage]:
        """By name, in order of first use. Repeats merge: the largest memory, the time-weighted load."""
        return {row.name: row.usage for row in self._report.of_kind("stage")}

    @cached_property
    def spans(self) -> list[RecordedSpan]:
        """Every span, in the order in which they ended."""
        return list(self._reader.spans())

    @property
    def duration(self) -> float:
        """Seconds from the start to the last thing recorded."""
        return max((span.windows[-1][1] for span in self._summary.wholes.values()), default=0.0)

    @property
    def sources(self) -> list[Source]:
        """The processes that wrote to it."""
        return self._report.sources

    @property
    def cards(self) -> dict[str, GPU]:
        """Every GPU of the machine, by UUID. `usage.devices` has those that were followed."""
        return {gpu.uuid: gpu for source in self.sources for gpu in source.gpus}

    @property
    def notes(self) -> dict[tuple[str, str], Facts]:
        """What pytest had to say, by the kind and name of the spans that it is about."""
        return self._summary.reader.notes

    def events(self) -> Iterator[Event]:
        """Samples, ticks, holds and gaps as written, but for a nested source's, which repeat its parent's."""
        return (event for event in self._summary.reader.events().in_order() if not event.source.nested)

    def timeline(self) -> list[dict[str, Any]]:
        """A row for each process on a GPU, whenever the GPU's memory or the job's load changed.

        A process that leaves gets a last row of 0 bytes. Memory that no listed process has, and a gap, have
        the `pid` None. `load_percent` is the job's as a whole on its rows, and unknown on the others.
        """
        from gpuprobe.reports.outputs.process_rows import process_rows

        return process_rows(self._report)

    def _repr_html_(self) -> str:
        from gpuprobe.reports.outputs.notebook import fragment

        return fragment(self._report)

    def __repr__(self) -> str:
        return f"<gpuprobe recording {self.path!r}{' (simulated)' if self.simulated else ''}>"


Recordings = Recording | Iterable[Recording]


def report_of(recordings: Recordings) -> Report:
    """The model of one recording, or of several on one time axis. No file's spans are read twice."""
    if isinstance(recordings, Recording):
        return recordings._report
    return Report([recording._summary for recording in recordings])


def read(path: str | os.PathLike[str]) -> Recording:
    """Open a recording. Raises RecordingError if the file is none, is damaged, or is of a newer format."""
    recording = Recording(os.path.expanduser(path))
    report_of(recording)
    return recording
