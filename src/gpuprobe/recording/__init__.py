"""Measuring: the sampler, spans and their figures, and recordings."""

from gpuprobe.processes import line_of
from gpuprobe.recording import wording
from gpuprobe.recording.events import Event, Gap, Held, Sample, Source, Tick
from gpuprobe.recording.figures import Figures, Parts, Usage, combine
from gpuprobe.recording.measuring import LiveUsage, measure
from gpuprobe.recording.meter import KNOWN_BLOCKS, Span, cached_memory, edge, holding, inner_edge
from gpuprobe.recording.reader import RecordedSpan, Recording, read
from gpuprobe.recording.recorder import Recorder, RecordingFile, mark, record, stage

__all__ = [
    "KNOWN_BLOCKS",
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
    "cached_memory",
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
