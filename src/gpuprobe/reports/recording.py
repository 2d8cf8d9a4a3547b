"""`read`: a recording's figures and timelines. All of them are a pure function of the file."""

import os
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from gpuprobe.accounting import Repeats, Usage, combine
from gpuprobe.driver import GPU
from gpuprobe.recording import Event, Facts, Held, Reader, RecordedSpan, Source
from gpuprobe.reports.timeline import Band, timeline

_NOTHING_RECORDED = "the recording ended before its first reading"


class Recording:
    """A recording as it was when opened. Each part is worked out on first use."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._reader = Reader(path)
        self.simulated = self._reader.header.simulated
        self.started = self._reader.header.started

    @property
    def sources(self) -> list[Source]:
        self._summary  # noqa: B018
        return list(self._reader.sources.values())

    @property
    def notes(self) -> dict[tuple[str, str], Facts]:
        self._summary  # noqa: B018
        return self._reader.notes

    @property
    def cards(self) -> dict[str, GPU]:
        """Every GPU of the machine, by UUID. `usage.devices` has those that were followed."""
        return {gpu.uuid: gpu for source in self.sources for gpu in source.gpus}

    def events(self) -> Iterator[Event]:
        self._summary  # noqa: B018
        # A nested source's samples repeat its parent's, and serve only to rebuild its spans if it is killed.
        return (
            event for event in self._reader.events() if not event.source.nested or isinstance(event, Held)
        )

    def iter_spans(self) -> Iterator[RecordedSpan]:
        return self._reader.spans()

    @cached_property
    def spans(self) -> list[RecordedSpan]:
        """Every span, in the order in which they ended."""
        return list(self._reader.spans())

    @cached_property
    def _summary(self) -> tuple[list[RecordedSpan], dict[str, Usage]]:
        for _ in range(2):
            wholes = []
            by_name: dict[str, dict[Source, Repeats]] = defaultdict(lambda: defaultdict(Repeats))
            begun: dict[str, float] = {}
            for span in self._reader.spans():
                if span.kind == "stage":
                    by_name[span.name][span.source].add(span.tracked)
                    begun.setdefault(span.name, span.tracked.windows[0].begin)
                elif span.number == 0:
                    wholes.append(span)
            if not any(runs.outdated for each in by_name.values() for runs in each.values()):
                break
        names = sorted(begun, key=begun.__getitem__)
        return wholes, {
            name: combine([each.usage() for each in by_name[name].values()], "beside") for name in names
        }

    @cached_property
    def usage(self) -> Usage:
        """The whole recording's figures. With several workers, the largest one's."""
        wholes = [span.usage for span in self._summary[0] if not span.source.nested]
        if not wholes:
            return Usage(
                0.0, reason=_NOTHING_RECORDED, load_reason=_NOTHING_RECORDED, simulated=self.simulated
            )
        return combine(wholes, "beside")

    @property
    def stages(self) -> dict[str, Usage]:
        """By name, in order of first use. Repeats merge: the largest memory, the time-weighted load."""
        return self._summary[1]

    @property
    def duration(self) -> float:
        """Seconds from the start to the last thing recorded."""
        return max((span.windows[-1][1] for span in self._summary[0]), default=0.0)

    def timeline(self) -> list[dict[str, Any]]:
        """A row for each process on a GPU, whenever the GPU's memory or load changed.

        A process that leaves gets a last row of 0 bytes. Memory that no listed process has, and a gap, have
        the `pid` None. `load_percent` is the job's as a whole on its rows, and unknown on the others.
        """
        named = [span for span in self.spans if span.kind in ("stage", "test", "fixture")]
        bands = [Band(*window, span.name, span.source) for span in named for window in span.windows]
        return timeline(self.events(), bands)

    def _repr_html_(self) -> str:
        from gpuprobe.reports import notebook_html

        return notebook_html(self)

    def __repr__(self) -> str:
        return f"<gpuprobe recording {self.path!r}{' (simulated)' if self.simulated else ''}>"


def read(path: str | os.PathLike[str]) -> Recording:
    """Open a recording. Raises RecordingError if the file is none, is damaged, or is of a newer format."""
    recording = Recording(os.path.expanduser(path))
    recording.sources  # noqa: B018
    return recording
