"""What runs in the job: `measure`, `record` and `stage`, and the spans that they are made of."""

from gpuprobe.accounting.edges import Tags
from gpuprobe.measuring.blocks import LiveUsage, measure
from gpuprobe.measuring.current import edge, glance, holding, inner_edge, look_ahead
from gpuprobe.measuring.recorder import Recorder, record
from gpuprobe.measuring.session import Span
from gpuprobe.measuring.stages import mark, stage
from gpuprobe.recording.writer import RecordingFile

__all__ = [
    "LiveUsage",
    "Recorder",
    "RecordingFile",
    "Span",
    "Tags",
    "edge",
    "glance",
    "holding",
    "inner_edge",
    "look_ahead",
    "mark",
    "measure",
    "record",
    "stage",
]
