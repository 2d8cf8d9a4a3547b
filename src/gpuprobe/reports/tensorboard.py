"""The wall-clock timeline as a TensorBoard run."""

import math
import os
import re
from collections.abc import Iterator

from gpuprobe.driver import TICK
from gpuprobe.recording.writer import StrPath
from gpuprobe.reports.curves import columns, curves, highest, of_interest
from gpuprobe.reports.extras import require_tensorboard
from gpuprobe.reports.files import replacing
from gpuprobe.reports.report import Recordings, Report
from gpuprobe.units import MIB

_MAX_POINTS = 1000
"""TensorBoard's server keeps this many points of a tag, and drops others at random, spikes among them."""


def _scalars(report: Report, count: int) -> Iterator[tuple[str, list[float | None]]]:
    for card in of_interest(curves(report, report.duration / count, highest)):
        name = re.sub(r"[^\w.-]+", "_", card.card.label.replace("GPU ", "gpu")).strip("_")
        memory = {
            "footprint_mib": [(point.time, point.ours) for point in card.memory],
            "others_mib": [(point.time, point.others) for point in card.memory],
            "card_used_mib": [(point.time, point.used) for point in card.memory],
        }
        series = {
            **{tag: [(time, size and size / MIB) for time, size in steps] for tag, steps in memory.items()},
            "load_percent": [(work.time, work.our_load) for work in card.work],
            "card_load_percent": [(work.time, work.load) for work in card.work],
            "power_watts": [(work.time, work.power) for work in card.work],
        }
        for tag, steps in series.items():
            values = columns(steps, report.extent, count)
            yield f"gpu_timeline/{'simulated_' * report.simulated}{name}/{tag}", values


def event_path(report: Report, folder: StrPath) -> str:
    """The same recordings always give the same file, so that writing them again doubles no curve."""
    return os.path.join(folder, f"events.out.tfevents.{report.started:.6f}.gpuprobe")


def write_events(report: Report, folder: StrPath) -> None:
    require_tensorboard()
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.summary.writer.record_writer import RecordWriter

    count = max(1, min(_MAX_POINTS, math.floor(report.duration / TICK)))
    scalars = dict(_scalars(report, count))
    with replacing(event_path(report, folder)) as file:
        writer = RecordWriter(file)
        writer.write(Event(wall_time=report.started, file_version="brain.Event:2").SerializeToString())
        for index in range(count):
            seconds = report.extent[0] + index * report.duration / count
            event = Event(wall_time=report.started + seconds, step=round(seconds * 1000))
            for tag, values in scalars.items():
                if values[index] is not None:
                    event.summary.value.add(tag=tag, simple_value=values[index])
            writer.write(event.SerializeToString())


def write_tensorboard(recordings: Recordings, folder: StrPath) -> None:
    """Write memory, load and power as `gpu_timeline/<card>/...`, with milliseconds as the step.

    Each point is its interval's maximum, and an unknown one is left out. Give it a folder that no live
    writer uses: TensorBoard may follow only one file of a folder.
    """
    write_events(Report(recordings), folder)
