"""The recording's file: its records, and how they are written and read."""

from gpuprobe.recording.events import Event, Gap, Held, Sample, Source, Tick
from gpuprobe.recording.reader import RecordedSpan, Recording, read

__all__ = ["Event", "Gap", "Held", "RecordedSpan", "Recording", "Sample", "Source", "Tick", "read"]
