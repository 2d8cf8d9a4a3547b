"""What measuring costs: the sampler's pace and CPU beside nvitop's collector, slowdown, edges and memory."""

import gc
import os
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import psutil
from harness import Result
from peers import NVITOP, has_nvitop, real_torch

import gpuprobe
from gpuprobe._text import counted
from gpuprobe.measuring import Span, edge

SECONDS = 4.0
TRIALS = 100
MIB = 2**20


def sampler_process() -> psutil.Process:
    (sampler,) = [child for child in psutil.Process().children() if "sampler" in " ".join(child.cmdline())]
    return sampler


def sampler_counts() -> tuple[float, int]:
    """The sampler's CPU seconds, and how often it has slept, which is once between any two polls."""
    sampler = sampler_process()
    with open(f"/proc/{sampler.pid}/schedstat") as file:  # finer than the 10 ms steps of `cpu_times`
        return int(file.read().split()[0]) / 1e9, sampler.num_ctx_switches().voluntary


def pace_and_cpu(counts: Callable[[], tuple[float, int]]) -> tuple[float, float]:
    """Milliseconds between samples, and percent of a core."""
    time.sleep(0.5)
    (cpu, samples), start = counts(), time.monotonic()
    time.sleep(SECONDS)
    (cpu_after, samples_after), elapsed = counts(), time.monotonic() - start
    return 1000 * elapsed / (samples_after - samples), 100 * (cpu_after - cpu) / elapsed


@contextmanager
def nvitop_collecting() -> Iterator[Callable[[], tuple[float, int]]]:
    """nvitop's collector, asked for our 5 ms."""
    import nvitop

    class Counting(nvitop.ResourceMetricCollector):
        snapshots = 0

        def take_snapshots(self):
            self.snapshots += 1
            return super().take_snapshots()

    root = nvitop.HostProcess(os.getpid())  # the collector loses its root unless someone else refers to it
    collector = Counting(root_pids={root.pid}, interval=0.005)
    with collector(tag="benchmark"):
        yield lambda: (time.process_time(), collector.snapshots)


def sampling() -> list[Result]:
    count = len(gpuprobe.devices(all=True))
    gpus = counted(count, "GPU")
    with gpuprobe.testing.allocate("64MiB"):
        with gpuprobe.record():
            pace, cpu = pace_and_cpu(sampler_counts)
        peer, their_pace, their_cpu = "", None, None
        if has_nvitop():
            with nvitop_collecting() as counts:
                peer, (their_pace, their_cpu) = NVITOP, pace_and_cpu(counts)
    return [
        Result(f"time between samples, {gpus}", pace, "ms", "5 ms", pace < 5.25, peer, their_pace),
        Result(f"sampler CPU, {gpus}", cpu, "% of a core", "at most 2.5%", cpu <= 2.5, peer, their_cpu),
    ]


def slowdown(work: Callable[[], object], measuring: Callable[[], AbstractContextManager[object]]) -> float:
    """Percent. Trials are short and alternate, so that a busy spell of the machine slows both sides."""

    def trial(around: Callable[[], AbstractContextManager[object]]) -> float:
        with around():
            time.sleep(0.005)  # the scheduler favours a process that has just slept, so both sides do
            start = time.perf_counter()
            work()
            return time.perf_counter() - start

    def ratio(measured_first: bool) -> float:
        order = (measuring, nullcontext) if measured_first else (nullcontext, measuring)
        times = {around: trial(around) for around in order}
        return times[measuring] / times[nullcontext]

    work()
    return 100 * (statistics.median(ratio(number % 2 == 0) for number in range(TRIALS)) - 1)


def slowdowns(name: str, work: Callable[[], object], limit: float) -> Result:
    with gpuprobe.measure():
        sampler = sampler_process()

    @contextmanager
    def recording() -> Iterator[None]:
        """The sampler polls on for a while after a span, so it is stopped for the trials without it."""
        sampler.resume()
        with gpuprobe.record():
            yield
        sampler.suspend()

    try:
        ours = slowdown(work, recording)
        theirs = slowdown(work, nvitop_collecting) if has_nvitop() else None
    finally:
        sampler.resume()
    peer = "" if theirs is None else NVITOP
    return Result(f"slowdown of {name}", ours, "%", f"under {limit}%", ours < limit, peer, theirs)


def python_loop() -> Result:
    return slowdowns("a busy Python loop", lambda: sum(number * number for number in range(500_000)), 1)


def training_step() -> list[Result]:
    if not (torch := real_torch()):
        return []
    model = torch.nn.Sequential(*(torch.nn.Linear(64, 64) for _ in range(20))).cuda()
    optimizer, batch = torch.optim.SGD(model.parameters(), lr=1e-6), torch.randn(32, 64, device="cuda")

    def steps() -> None:
        for _ in range(50):
            optimizer.zero_grad()
            model(batch).sum().backward()
            optimizer.step()
        torch.cuda.synchronize()

    return [slowdowns("a launch-bound training step", steps, 0.5)]


def microseconds(call: Callable[[], object], calls: int = 500) -> float:
    def batch() -> float:
        start = time.perf_counter()
        for _ in range(calls):
            call()
        return 1e6 * (time.perf_counter() - start) / calls

    return statistics.median(batch() for _ in range(9))


def run_stage() -> None:
    with gpuprobe.stage("step"):
        pass


def edges() -> list[Result]:
    def span_with_figures() -> object:
        span = Span("test", "test")
        edge(begin=[span])
        edge(end=[span])
        return span.usage

    with gpuprobe.record():
        stage, span = microseconds(run_stage), microseconds(span_with_figures)
    return [
        Result("a stage in a hot loop", stage, "us", "under 100 us", stage < 100),
        Result("two fresh edges and their figures", span, "us", "under 300 us", span < 300),
    ]


def memory() -> Result:
    def resident_after(spans: int) -> int:
        for _ in range(spans):
            run_stage()
        gc.collect()
        return sum(process.memory_info().rss for process in (psutil.Process(), *psutil.Process().children()))

    with gpuprobe.record():
        early = resident_after(10_000)
        growth = (resident_after(90_000) - early) / MIB
    return Result("memory growth from 10,000 to 100,000 spans", growth, "MiB", "under 1 MiB", growth < 1)


def run() -> list[Result]:
    return [*sampling(), python_loop(), *edges(), memory(), *training_step()]
