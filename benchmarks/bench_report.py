"""How long `gpuprobe report` takes on large recordings, beside the released commit. They are generated.

In the day's recording, the load and power of 8 GPUs change at every 200 ms tick, each GPU's memory changes
every 5 s, and a stage ends every 30 s. One sample, of 5 ms, is a spike. The others have 200,000 short stages.
Spans are written as plain tuples, with only the items that the released commit knows.
"""

import itertools
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from harness import RELEASED, Result, released_environment
from msgspec import structs

from gpuprobe.accounting.edges import Edge
from gpuprobe.accounting.samples import SampleTotals, Share
from gpuprobe.allocators.base import AllocatorReading
from gpuprobe.recording.lines import MAX_LINE
from gpuprobe.recording.records import (
    FORMAT,
    EndRecord,
    GPUsRecord,
    Header,
    ListedGPU,
    ProcessRecord,
    Record,
    SampleRecord,
    SourceRecord,
    TickRecord,
)
from gpuprobe.recording.writer import line_of
from gpuprobe.units import GIB, MIB

DAY = 24 * 3600
STAGE_COUNT = 200_000
ROUNDS = 3
"""The page is made this often by each commit in turn, and the quickest counts."""
UUIDS = [f"GPU-{number:08x}-0000-0000-0000-000000000000" for number in range(8)]
TOTAL, SPIKE, SPIKE_GPU = 80 * GIB, 77 * GIB, 5
TICKS_A_SECOND, TICKS_A_SAMPLE, TICKS_A_STAGE = 5, 25, 150
STAGES = ["train"] * 108 + ["validate"] * 10 + ["checkpoint"] * 2
BY, PID = "1a2b3c4d", 4000


def opening(uuids: Sequence[str]) -> Iterator[Record]:
    yield Header(FORMAT, simulated=True, started=1.7e9, t=0.0)
    yield SourceRecord(BY, PID, "node", label=None, nested=False)
    yield GPUsRecord(BY, 0.0, [ListedGPU(uuid, n, "Generated GPU", TOTAL) for n, uuid in enumerate(uuids)])


def day(seconds: int) -> Iterator[Record]:
    """A launcher with one child on each GPU, as under `gpuprobe run -- torchrun`."""
    chance, totals = random.Random(0), [SampleTotals() for _ in UUIDS]

    def sample(time: float, gpu: int, size: int) -> Record:
        totals[gpu].update(time, Share(children=size))
        return SampleRecord(BY, round(time, 6), gpu, size, [(PID + 1 + gpu, size)])

    def edge(time: float, end: Sequence[int], begin: Sequence[tuple[int, str, str]] = ()) -> Record:
        readings = [structs.replace(each.cut(time), total=TOTAL) for each in totals]
        return Edge(BY, round(time, 6), begin, end, gpus=dict(zip(UUIDS, readings, strict=True)))

    yield from opening(UUIDS)
    for gpu in range(len(UUIDS)):
        yield ProcessRecord(BY, 0.0, PID + 1 + gpu, "child", "python")
        yield sample(0, gpu, 2 * GIB)
    ticks = seconds * TICKS_A_SECOND
    for tick in range(ticks):
        moment, number = tick / TICKS_A_SECOND, tick // TICKS_A_STAGE
        stage = STAGES[number % len(STAGES)]
        usual_load, usual_size = {"train": (85, 44), "validate": (50, 28), "checkpoint": (0, 24)}[stage]
        loads = [usual_load + chance.randrange(15) for _ in UUIDS]
        rows = [(gpu, load, load, 90 + 5 * load + chance.randrange(40)) for gpu, load in enumerate(loads)]
        for each, (_, load, _, power) in zip(totals, rows, strict=True):
            each.set_power(moment, power)
            each.add_tick(moment, load)
        yield TickRecord(BY, round(moment, 6), rows)
        if tick % TICKS_A_STAGE == 0:
            yield edge(moment, [number] if number else (), [(number + 1, "stage", stage)])
        if (gpu := tick % TICKS_A_SAMPLE) < len(UUIDS):
            yield sample(moment + 0.05, gpu, usual_size * GIB + chance.randrange(2048) * 2 * MIB)
        if tick == ticks * 5 // 8:
            usual = totals[SPIKE_GPU].share.children
            yield sample(moment + 0.1, SPIKE_GPU, SPIKE)
            yield sample(moment + 0.105, SPIKE_GPU, usual)
    yield edge(seconds, [number + 1])
    yield EndRecord(BY, seconds)


def stages(count: int, peaks_differ: bool) -> Iterator[Record]:
    """A loop with a stage of 1 ms in it, on one GPU, whose allocator has 8 GiB and keeps 2 GiB in use."""
    chance, totals, uuid = random.Random(0), SampleTotals(), UUIDS[0]
    used, reserved, footprint = 2 * GIB, 8 * GIB, 8 * GIB + 512 * MIB
    totals.update(0.0, Share(own=footprint))
    yield from opening([uuid])
    yield ProcessRecord(BY, 0.0, PID, "own", "python")
    yield SampleRecord(BY, 0.0, 0, footprint, [(PID, footprint)])
    first = structs.replace(totals.cut(0.0), total=TOTAL)
    yield Edge(
        BY, 0.0, gpus={uuid: first}, allocators={uuid: AllocatorReading(used, used, reserved, reserved)}
    )
    for number in range(1, count + 1):
        begin, end = round(number * 0.0011, 6), round(number * 0.0011 + 0.001, 6)
        yield Edge(BY, begin, begin=[(number, "stage", "step")])
        reading = AllocatorReading(used, used + chance.randrange(1, 2**23) * 512, reserved, reserved)
        yield Edge(BY, end, end=[number], allocators={uuid: reading} if peaks_differ else {})
    yield EndRecord(BY, end)


def write(path: Path, records: Iterable[Record]) -> Path:
    with path.open("wb") as file:
        file.writelines(map(line_of, records))
    return path


class Cost(NamedTuple):
    cpu_seconds: float
    seconds: float
    megabytes: float


def report(*arguments: object, environment: Mapping[str, str] | None = None, status: int = 0) -> Cost:
    """What one run of `gpuprobe report` takes."""
    started = time.monotonic()
    command = [sys.executable, "-m", "gpuprobe", "report", *map(str, arguments)]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=environment, **quiet) as process:
        _, ending, used = os.wait4(process.pid, 0)
    cpu, memory = used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e6
    if os.waitstatus_to_exitcode(ending) != status:
        sys.exit(f"gpuprobe report ended with status {os.waitstatus_to_exitcode(ending)}")
    return Cost(cpu, time.monotonic() - started, memory)


def beside_released(name: str, now: float, unit: str, released: float | None, divisor: int = 1) -> Result:
    """The target is the released commit's figure over `divisor`."""
    target = f"at most 1/{divisor} of it" if divisor > 1 else "no more"
    if released is None:
        return Result(name, now, unit, target, False, f"{RELEASED}: git cannot give it")
    return Result(name, now, unit, target, now <= released / divisor, RELEASED, released)


def highest_in_page(page: Path) -> float:
    """In GiB, on the GPU with the spike."""
    data = re.search(r'<script id="data" type="application/json">(.*?)</script>', page.read_text("utf-8"))
    [layer] = json.loads(data[1])["gpus"][SPIKE_GPU]["layers"]
    return max(itertools.accumulate(layer["mib"])) * MIB / GIB


def page_of_a_day(folder: Path, released: Mapping[str, str] | None) -> list[Result]:
    recording, page, old_page = folder / "day.jsonl", folder / "day.html", folder / "old.html"
    tenth = report(write(recording, day(DAY // 10)), "--html", page)
    write(recording, day(DAY))
    costs, old_costs = [], []
    for _ in range(ROUNDS):
        costs.append(report(recording, "--html", page))
        if released:
            old_costs.append(report(recording, "--html", old_page, environment=released))
    cost, old = min(costs), min(old_costs, default=None)
    what = f"Page of 24 h on 8 GPUs ({recording.stat().st_size / 1e6:.0f} MB recorded)"
    growth, spike = cost.cpu_seconds / tenth.cpu_seconds, highest_in_page(page)
    return [
        Result(f"{what}: time", cost.seconds, "s", "under 30 s", cost.seconds < 30),
        beside_released(f"{what}: CPU time", cost.cpu_seconds, "s", old and old.cpu_seconds, 3),
        beside_released(f"{what}: memory", cost.megabytes, "MB", old and old.megabytes),
        beside_released(
            f"{what}: size", page.stat().st_size / 1e6, "MB", old and old_page.stat().st_size / 1e6
        ),
        Result("Its spike of one sample, in the page", spike, "GiB", "77 GiB", spike == SPIKE / GIB),
        Result("Its CPU time against a tenth of the recording's", growth, "x", "at most 12 x", growth <= 12),
    ]


def many_stages(folder: Path, released: Mapping[str, str] | None, peaks_differ: bool) -> Result:
    recording = write(folder / "stages.jsonl", stages(STAGE_COUNT, peaks_differ))
    cost, old = report(recording), released and report(recording, environment=released)
    which = "whose peaks differ" if peaks_differ else "in which nothing changes"
    name = f"Table of {STAGE_COUNT:,} stages {which}: CPU time"
    return beside_released(name, cost.cpu_seconds, "s", old and old.cpu_seconds, 5)


def long_line(folder: Path) -> Result:
    recording = write(folder / "long.jsonl", itertools.islice(opening(UUIDS), 1))
    os.truncate(recording, 64 * MAX_LINE)
    seconds = report(recording, status=1).seconds
    return Result("Refusing a line of 1 GiB", seconds, "s", "under 2 s", seconds < 2)


def run() -> list[Result]:
    with tempfile.TemporaryDirectory() as name, released_environment() as released:
        folder = Path(name)
        return [
            *page_of_a_day(folder, released),
            many_stages(folder, released, peaks_differ=False),
            many_stages(folder, released, peaks_differ=True),
            long_line(folder),
        ]
