"""The recording's file: its records, and how they are written and read."""

from gpuprobe.recording.events import Event, Gap, Held, LoadSeries, Sample, Tick, TickBatch
from gpuprobe.recording.reader import Reader, RecordedSpan
from gpuprobe.recording.records import Facts, NotedFinding
from gpuprobe.recording.sources import Source
from gpuprobe.recording.writer import RecordingFile

__all__ = [
    "Event",
    "Facts",
    "Gap",
    "Held",
    "LoadSeries",
    "NotedFinding",
    "Reader",
    "RecordedSpan",
    "RecordingFile",
    "Sample",
    "Source",
    "Tick",
    "TickBatch",
]
