"""What runs in the job: `measure`, `record` and `stage`, and the spans that they are made of."""

from gpuprobe.measuring.blocks import LiveUsage, measure
from gpuprobe.measuring.recorder import Recorder, RecordingFile, mark, record, stage
from gpuprobe.measuring.session import Span, edge, holding, inner_edge

__all__ = [
    "LiveUsage",
    "Recorder",
    "RecordingFile",
    "Span",
    "edge",
    "holding",
    "inner_edge",
    "mark",
    "measure",
    "record",
    "stage",
]
