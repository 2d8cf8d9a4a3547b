"""How long a day's recording of 8 cards takes to become a page, in how much memory, and how large that is.

The recording is generated. Every card's load and power change at every 200 ms tick, each card's memory
changes every 5 s, and a stage ends every 30 s. One sample, of 5 ms, is a spike.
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
from collections.abc import Iterator
from pathlib import Path

from gpuprobe.recording.format import MAX_LINE, Record, encode, header
from harness import Result

from gpuprobe.accounting.samples import Share, Stretch
from gpuprobe.units import GIB, MIB

DAY = 24 * 3600
CARDS = [f"GPU-{number:08x}-0000-0000-0000-000000000000" for number in range(8)]
TOTAL, SPIKE, SPIKE_CARD = 80 * GIB, 77 * GIB, 5
TICKS_A_SECOND, TICKS_A_SAMPLE, TICKS_A_STAGE = 5, 25, 150
STAGES = ["train"] * 108 + ["validate"] * 10 + ["checkpoint"] * 2
PID = 4000


def records(seconds: int) -> Iterator[Record]:
    """A launcher with one child on each card, as under `gpuprobe run -- torchrun`."""
    chance, stretches = random.Random(0), [Stretch() for _ in CARDS]

    def record(kind: str, time: float, **fields: object) -> Record:
        return {"type": kind, "by": "1a2b3c4d", "t": round(time, 6), **fields}

    def sample(time: float, card: int, size: int) -> Record:
        stretches[card].update(time, Share(children=size))
        return record("sample", time, card=card, used=size, processes=[[PID + 1 + card, size]])

    def edge(time: float, **spans: object) -> Record:
        readings = (stretch.cut(time)._replace(total=TOTAL).brief() for stretch in stretches)
        return record("edge", time, cards=dict(zip(CARDS, readings, strict=True)), **spans)

    yield header(simulated=True) | {"t": 0.0}
    yield record("source", 0, pid=PID, host="node", label=None, nested=False)
    cards = [
        {"uuid": uuid, "index": n, "name": "Generated GPU", "total": TOTAL} for n, uuid in enumerate(CARDS)
    ]
    yield record("cards", 0, cards=cards)
    for card in range(len(CARDS)):
        yield record("process", 0, pid=PID + 1 + card, role="child", name="python")
        yield sample(0, card, 2 * GIB)
    ticks = seconds * TICKS_A_SECOND
    for tick in range(ticks):
        moment, number = tick / TICKS_A_SECOND, tick // TICKS_A_STAGE
        stage = STAGES[number % len(STAGES)]
        usual_load, usual_size = {"train": (85, 44), "validate": (50, 28), "checkpoint": (0, 24)}[stage]
        loads = [usual_load + chance.randrange(15) for _ in CARDS]
        rows = [[card, load, load, 90 + 5 * load + chance.randrange(40)] for card, load in enumerate(loads)]
        for stretch, (_, load, _, power) in zip(stretches, rows, strict=True):
            stretch.set_power(moment, power)
            stretch.add_tick(moment, load)
        yield record("tick", moment, cards=rows)
        if tick % TICKS_A_STAGE == 0:
            yield edge(moment, begin=[[number + 1, "stage", stage]], end=[number] if number else [])
        if (card := tick % TICKS_A_SAMPLE) < len(CARDS):
            yield sample(moment + 0.05, card, usual_size * GIB + chance.randrange(2048) * 2 * MIB)
        if tick == ticks * 5 // 8:
            usual = stretches[SPIKE_CARD].share.children
            yield sample(moment + 0.1, SPIKE_CARD, SPIKE)
            yield sample(moment + 0.105, SPIKE_CARD, usual)
    yield edge(seconds, end=[number + 1])
    yield record("end", seconds)


def generate(path: Path, seconds: int) -> Path:
    with path.open("wb") as file:
        file.writelines(map(encode, records(seconds)))
    return path


def report(*arguments: object) -> tuple[int, float, float, float]:
    """The command's status, seconds, CPU seconds and most memory in MB."""
    started = time.monotonic()
    command = [sys.executable, "-m", "gpuprobe", "report", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        _, status, used = os.wait4(process.pid, 0)
    cpu = used.ru_utime + used.ru_stime
    return os.waitstatus_to_exitcode(status), time.monotonic() - started, cpu, used.ru_maxrss * 1024 / 1e6


def highest_in_page(page: Path) -> float:
    """In GiB, on the card with the spike."""
    data = re.search(r'<script id="data" type="application/json">(.*?)</script>', page.read_text("utf-8"))
    [layer] = json.loads(data[1])["cards"][SPIKE_CARD]["layers"]
    return max(itertools.accumulate(layer["mib"])) * MIB / GIB


def run() -> list[Result]:
    with tempfile.TemporaryDirectory() as name:
        recording, page = Path(name, "day.jsonl"), Path(name, "day.html")
        _, _, tenth_cpu, _ = report(generate(recording, DAY // 10), "--html", page)
        status, seconds, cpu, memory = report(generate(recording, DAY), "--html", page)
        if status:
            sys.exit(f"gpuprobe report ended with status {status}")
        size, spike = page.stat().st_size / 1e6, highest_in_page(page)
        what = f"Page of 24 h on 8 cards ({recording.stat().st_size / 1e6:.0f} MB recorded)"
        with recording.open("wb") as file:
            file.write(encode(header(simulated=True)))
            file.truncate(64 * MAX_LINE)
        refused, refusing, _, _ = report(recording)
    growth = cpu / tenth_cpu
    return [
        Result(f"{what}: time", seconds, "s", "under 30 s", seconds < 30),
        Result(f"{what}: CPU time", cpu, "s", "under 30 s", cpu < 30),
        Result(f"{what}: memory", memory, "MB", "under 500 MB", memory < 500),
        Result(f"{what}: size", size, "MB", "under 10 MB", size < 10),
        Result("Its spike of one sample, in the page", spike, "GiB", "77 GiB", spike == SPIKE / GIB),
        Result("Its CPU time against a tenth of the recording's", growth, "x", "at most 12 x", growth <= 12),
        Result("Refusing a line of 1 GiB", refusing, "s", "under 2 s", refused == 1 and refusing < 2),
    ]
