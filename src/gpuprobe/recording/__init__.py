"""Measuring: the sampler, spans and their figures, and recordings."""

from gpuprobe.processes import line_of
from gpuprobe.recording import wording
from gpuprobe.recording.events import Event, Gap, Held, Sample, Source, Tick
from gpuprobe.recording.figures import Figures, Parts, Usage, combine
from gpuprobe.recording.measuring import LiveUsage, measure
from gpuprobe.recording.meter import Span, edge, holding, inner_edge
from gpuprobe.recording.reader import RecordedSpan, Recording, read
from gpuprobe.recording.recorder import Recorder, RecordingFile, mark, record, stage

__all__ = [
    "Event",
    "Figures",
    "Gap",
    "Held",
    "LiveUsage",
    "Parts",
    "RecordedSpan",
    "Recorder",
    "Recording",
    "RecordingFile",
    "Sample",
    "Source",
    "Span",
    "Tick",
    "Usage",
    "combine",
    "edge",
    "holding",
    "inner_edge",
    "line_of",
    "mark",
    "measure",
    "read",
    "record",
    "stage",
    "wording",
]
