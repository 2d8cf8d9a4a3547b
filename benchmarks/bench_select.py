"""Choosing a GPU beside nvitop, a test's claim, and how soon and how cheaply a waiter starts."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from importlib.util import find_spec

from harness import Result

import gpuprobe
from gpuprobe import driver, sharing

ROUNDS = 25
HANDOVERS = 9
LONG_WAIT = 5.0


def median_ms(*calls: Callable[[], object]) -> list[float]:
    """The calls alternate, so that a busy spell of the machine slows them alike."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(ROUNDS):
        for call, spent in zip(calls, times, strict=True):
            start = time.perf_counter()
            call()
            spent.append(1000 * (time.perf_counter() - start))
    return [statistics.median(spent) for spent in times]


def choosing() -> list[Result]:
    def choose() -> None:
        gpuprobe.select(free="1GiB").release()

    name = f"choosing and leasing one of {len(gpuprobe.devices())} GPUs"
    if driver.simulated() or not find_spec("nvitop"):  # nvitop cannot see simulated GPUs
        (mine,) = median_ms(choose)
        return [Result(name, mine, "ms", "under 5 ms", mine < 5)]
    import nvitop

    mine, theirs = median_ms(choose, lambda: nvitop.select_devices(max_count=1, min_free_memory="1GiB"))
    return [Result(name, mine, "ms", "5x faster", 5 * mine <= theirs, "nvitop.select_devices", theirs)]


def claiming() -> list[Result]:
    gpus, group = [gpuprobe.devices()[0].uuid], os.getpid()
    plain, sized = median_ms(
        lambda: sharing.claim(gpus, group=group).release(),
        lambda: sharing.claim(gpus, "1GiB", group=group).release(),
    )
    return [
        Result("a test's claim of no memory", plain, "ms", "under 1 ms", plain < 1),
        Result("a test's claim of memory", sized, "ms", "under 1 ms", sized < 1),
    ]


def wait_for(size: int) -> None:
    """A waiter's process: it reports when it got the GPU and what share of a core it used meanwhile."""
    gpuprobe.rank()
    cpu, start = time.process_time(), time.monotonic()
    with gpuprobe.select(free=size, wait=60):
        now = time.monotonic()
        print(json.dumps([now, (time.process_time() - cpu) / (now - start)]))


def hold_for(size: int) -> None:
    """The holder's process: it lets go when told to, and reports when."""
    with gpuprobe.select("all", free=size):
        print(flush=True)
        input()
        print(time.monotonic())


def handover(size: int, seconds: float) -> tuple[float, float]:
    with start(f"hold_for({size})") as holder:
        holder.stdout.readline()
        with start(f"wait_for({size})") as waiter:
            while waiter.poll() is None and not any(entry.pid == waiter.pid for entry in sharing.queue()):
                time.sleep(0.02)
            time.sleep(seconds)
            released = float(holder.communicate("\n")[0])
            started, share = json.loads(waiter.communicate()[0])
    return 1000 * (started - released), 100 * share


def waiting() -> list[Result]:
    size = int(0.6 * max(device.free or 0 for device in gpuprobe.devices()))
    slowest = max(handover(size, 0.6 + 0.017 * number)[0] for number in range(HANDOVERS))
    percent = handover(size, LONG_WAIT)[1]
    return [
        Result(
            f"from a release to the waiter's start, worst of {HANDOVERS}",
            slowest,
            "ms",
            "under 100 ms",
            slowest < 100,
        ),
        Result("a waiter's CPU", percent, "% of a core", "under 1%", percent < 1),
    ]


def start(call: str) -> subprocess.Popen[str]:
    code = f"import sys; sys.path[:] = {sys.path!r}; import bench_select; bench_select.{call}"
    return subprocess.Popen(
        [sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )


def report_choosing() -> None:
    print(json.dumps([vars(result) for result in choosing()]))


def run() -> list[Result]:
    # `select` needs a process in which no other benchmark has started CUDA.
    chosen = json.loads(start("report_choosing()").communicate()[0])
    return [*(Result(**fields) for fields in chosen), *claiming(), *waiting()]
