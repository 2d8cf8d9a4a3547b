"""Each GPU's memory and load over time, drawn with characters."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

from gpuprobe._text import counted, printable
from gpuprobe.accounting import wording
from gpuprobe.reports.timeline.averages import Values, highest
from gpuprobe.reports.timeline.curves import Curves, of_interest
from gpuprobe.reports.timeline.memory import HOLDS, MemoryPoint
from gpuprobe.reports.timeline.streams import NOT_RECORDING
from gpuprobe.units import UNKNOWN, format_duration, format_size

BLOCKS, ASCII_BLOCKS = "▁▂▃▄▅▆▇█", ".:-=+*#@"
_ZERO, _GAP = "_", "?"
_LABEL, _SCALE, _MIN_BARS = 9, 15, 30
_MARGIN = " " * _LABEL
_TALL = 4


def _bar(value: float | None, top: float, height: int, blocks: str) -> str:
    """One column's characters, from the top down. Anything above zero shows."""
    if not value or value < 0:
        return (_GAP if value is None else _ZERO).rjust(height)
    full, part = divmod(math.ceil(min(1, value / top) * height * len(blocks)), len(blocks))
    tip = blocks[part - 1] if part else ""
    return (tip + blocks[-1] * full).rjust(height)


def _bars(values: Values, top: float, height: int, blocks: str) -> Iterator[str]:
    """Lines from the highest down."""
    return map("".join, zip(*(_bar(value, top, height, blocks) for value in values), strict=True))


def _strip(label: str, bars: Iterable[str], most: str) -> Iterator[str]:
    first, *rest = bars
    scale = most if most == UNKNOWN else f"max {most}"
    yield f"{label:>{_LABEL}} {first} {scale}"
    yield from (f"{_MARGIN} {line}" for line in rest)


def _sizes(points: Sequence[MemoryPoint]) -> dict[str, Values]:
    """The job's footprint, then holds and others if there were any; or only the whole GPU's memory."""
    if any(point.job is None and point.used for point in points):
        return {"whole GPU": [point.used for point in points]}
    extras = {
        "holds": [None if point.reason else point.parts.get(HOLDS, 0) for point in points],
        "others": [point.others for point in points],
    }
    footprint = [point.job for point in points]
    return {"footprint": footprint, **{label: sizes for label, sizes in extras.items() if any(sizes)}}


def _heading(drawn: Curves) -> str:
    about = drawn.gpu.about
    size = f", {format_size(about.total)}" if about.total else ""
    return printable(f"{drawn.gpu.label}  {about.name}{size}")


def _memory_strips(memory: Mapping[str, Values], top: float, tall: int, blocks: str) -> Iterator[str]:
    """`top` is the size that would fill `tall` lines."""
    for label, sizes in memory.items():
        most = highest(sizes)
        lines = max(1, math.ceil((most or 0) / top * tall))
        yield from _strip(label, _bars(sizes, top * lines / tall, lines, blocks), format_size(most))


def _load_and_gaps(drawn: Curves, count: int, blocks: str) -> Iterator[str]:
    loads = drawn.work_in_slots([work.job_load for work in drawn.work], count)
    yield from _strip("load", _bars(loads, 100, 1, blocks), wording.format_percent(highest(loads)))
    for reason in dict.fromkeys(point.reason for point in drawn.memory):
        if reason and reason != NOT_RECORDING:
            yield printable(f"{_MARGIN} {_GAP} {reason}")


def _axis(extent: tuple[float, float], count: int) -> str:
    legend, end = f"{_ZERO} zero  {_GAP} unknown", format_duration(extent[1] - extent[0])
    return f"{_MARGIN} 0{legend.center(count - 1 - len(end))}{end}"


def plot(every_gpu: Sequence[Curves], width: int, blocks: str) -> Iterator[str]:
    """One or more GPUs. All memory is to one scale, whose top is the most that any strip shows."""
    gpus, count = of_interest(every_gpu), max(_MIN_BARS, width - _LABEL - _SCALE - 2)
    memories = [
        {label: drawn.memory_in_slots(sizes, count) for label, sizes in _sizes(drawn.memory).items()}
        for drawn in gpus
    ]
    top = highest([highest(sizes) for memory in memories for sizes in memory.values()]) or 1
    tall = _TALL if len(gpus) <= 2 else 1
    for drawn, memory in zip(gpus, memories, strict=True):
        yield _heading(drawn)
        yield from _memory_strips(memory, top, tall, blocks)
        yield from _load_and_gaps(drawn, count, blocks)
    yield _axis(gpus[0].extent, count)
    if len(gpus) < len(every_gpu):
        yield f"{counted(len(every_gpu) - len(gpus), 'other GPU')} not used"
