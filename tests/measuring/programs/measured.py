"""Uses of `gpuprobe.measure`."""

import asyncio
import copy
import ctypes
import os
import pickle
import time
from concurrent.futures import ThreadPoolExecutor

import gpuprobe
from gpuprobe.testing import allocate, busy
from job_tools import spike
from program_tools import MIB, pause


def four_spans():
    with gpuprobe.measure() as first:
        spike("200MiB")
    with gpuprobe.measure() as second:
        kept = allocate("100MiB")
        spike("1GiB")
    with gpuprobe.measure() as third:
        del kept
    with gpuprobe.measure() as idle:
        pass
    return [first, second, third, idle]


def block_while_the_gil_is_held():
    with gpuprobe.measure() as usage, allocate("300MiB"):
        ctypes.PyDLL(None).usleep(300_000)
    return usage.added


def pause_twice_in_a_span():
    with gpuprobe.measure() as usage:
        _kept = allocate("100MiB")
        pause()
        _so_far = usage.others  # takes a reading while the neighbour is there
        pause()
    return usage


def long_and_short_work():
    with gpuprobe.measure() as half:
        busy(2, duty=0.5)
    with gpuprobe.measure() as short:
        busy(0.02)
    return [half, short]


def idle_without_and_with_a_context():
    with gpuprobe.measure() as no_context:
        time.sleep(1)
    allocate(0)
    with gpuprobe.measure() as idle:
        time.sleep(1)
    return [no_context, idle]


def read_early_and_copy():
    with gpuprobe.measure() as usage:
        _first = allocate("10MiB")
        so_far = usage.added
        _second = allocate("20MiB")
    _third = allocate("1GiB")
    copies = pickle.loads(pickle.dumps(usage)), copy.deepcopy(usage)
    assert isinstance(usage, gpuprobe.Usage) and "added ~30 MiB" in repr(usage)
    return [so_far // MIB, usage.added // MIB, *(each.added // MIB for each in copies)]


def decorate_each_kind_of_function():
    kept = []

    @gpuprobe.measure
    def plain():
        kept.append(allocate("2MiB"))
        return "result"

    @gpuprobe.measure("named")
    def generator():
        yield
        kept.append(allocate("4MiB"))

    @gpuprobe.measure
    async def stream():
        yield
        kept.append(allocate("6MiB"))

    @gpuprobe.measure
    async def coroutine():
        [_ async for _ in stream()]
        kept.append(allocate("2MiB"))
        raise KeyError

    results = [plain(), list(generator())]
    try:
        asyncio.run(coroutine())
    except KeyError:
        results.append("raised")
    return results


def overlapping_tasks():
    kept, added = [], {}

    async def task(name, mib, may_start, started, may_end):
        await may_start.wait()
        with gpuprobe.measure() as usage:
            kept.append(allocate(mib * MIB))
            started.set()
            await may_end.wait()
        added[name] = usage.added // MIB

    async def main():
        go, first_in, second_in, first_out = (asyncio.Event() for _ in range(4))
        second = asyncio.create_task(task("second", 20, first_in, second_in, first_out))
        go.set()
        await task("first", 100, go, first_in, second_in)
        kept.append(allocate("4MiB"))
        first_out.set()
        await second

    asyncio.run(main())
    return added


def many_threads():
    allocate(0)

    def work(number):
        with gpuprobe.stage(f"stage {number % 4}"), allocate("10MiB"), gpuprobe.measure() as usage:
            pass
        return usage.peak // MIB

    with gpuprobe.record() as recorder, ThreadPoolExecutor(4) as threads:
        peaks = list(threads.map(work, range(200)))
    return [min(peaks), max(peaks), sum(span.kind == "stage" for span in recorder.recording.spans)]


def holds_before_and_during_a_span():
    allocate(0)
    with gpuprobe.measure():
        time.sleep(0.4)
    time.sleep(0.05)
    hold = gpuprobe.hold("100MiB")
    with gpuprobe.measure() as before:
        pass
    with gpuprobe.measure() as during:
        with gpuprobe.hold("8GiB") as large, large.lend():
            _kept = allocate("30MiB")
        hold.release()
    return [before, during]


def mib_added_by_gpu_index():
    with gpuprobe.measure() as usage:
        _kept = allocate("10MiB")
    indices = {gpu.uuid: gpu.index for gpu in gpuprobe.devices()}
    return {indices[uuid]: gpu.added // MIB for uuid, gpu in usage.devices.items()}


def call_a_decorated_function():
    @gpuprobe.measure
    def work():
        with allocate("100MiB"):
            busy(1.5)

    allocate(0)
    work()


def the_simulators_file():
    with gpuprobe.measure():
        files = map(os.path.realpath, os.scandir("/proc/self/fd"))
        return next(path for path in files if "gpuprobe-simulated" in path)
