"""The wall-clock timeline as a TensorBoard run."""

import math
import os
import re
from collections.abc import Iterator

from gpuprobe.driver import TICK
from gpuprobe.recording.writer import StrPath
from gpuprobe.reports.extras import require_tensorboard
from gpuprobe.reports.files import replacing
from gpuprobe.reports.report import Report
from gpuprobe.reports.timeline.averages import highest
from gpuprobe.reports.timeline.curves import Curves, curves, of_interest
from gpuprobe.units import MIB

_MAX_POINTS = 1000
"""TensorBoard's server keeps this many points of a tag, and drops others at random, spikes among them."""


def _mib(size: int | None) -> float | None:
    return None if size is None else size / MIB


def _by_tag(gpu: Curves, count: int) -> dict[str, list[float | None]]:
    return {
        "footprint_mib": gpu.memory_in_slots([_mib(point.job) for point in gpu.memory], count),
        "others_mib": gpu.memory_in_slots([_mib(point.others) for point in gpu.memory], count),
        "card_used_mib": gpu.memory_in_slots([_mib(point.used) for point in gpu.memory], count),
        "load_percent": gpu.work_in_slots([work.job_load for work in gpu.work], count, highest),
        "card_load_percent": gpu.work_in_slots([work.load for work in gpu.work], count, highest),
        "power_watts": gpu.work_in_slots([work.watts for work in gpu.work], count, highest),
    }


def _scalars(report: Report, count: int) -> Iterator[tuple[str, list[float | None]]]:
    prefix = "simulated_" if report.simulated else ""
    for each in of_interest(curves(report, report.duration / count, highest)):
        name = re.sub(r"[^\w.-]+", "_", each.gpu.label.replace("GPU ", "gpu")).strip("_")
        for tag, values in _by_tag(each, count).items():
            yield f"gpu_timeline/{prefix}{name}/{tag}", values


def event_path(report: Report, folder: StrPath) -> str:
    """The same recordings always give the same file, so that writing them again doubles no curve."""
    return os.path.join(folder, f"events.out.tfevents.{report.started:.6f}.gpuprobe")


def write_events(report: Report, folder: StrPath) -> None:
    """Write the event file into `folder`. Needs the package `tensorboard`."""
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
