"""Uses of `gpuprobe.record`, stages and marks."""

import gc
import os
import sys
import time

import gpuprobe
from gpuprobe.testing import allocate, busy
from job_tools import child, samplers, spike
from program_tools import MIB


def nested_and_repeated_stages():
    kept = []

    @gpuprobe.stage
    def load():
        kept.append(allocate("100MiB"))
        time.sleep(0.1)

    with gpuprobe.record() as recorder:
        load()
        recorder.mark("train")
        for size in ("20MiB", "60MiB", "40MiB"):
            with gpuprobe.stage("step"):
                spike(size)
        gpuprobe.mark("save")
        spike("10MiB")
    stages = recorder.recording.stages
    return [[name, usage.added // MIB, usage.peak // MIB] for name, usage in stages.items()]


def stages_with_no_recorder():
    with gpuprobe.stage("load"):
        gpuprobe.mark("train")
    return [len(samplers()), "pynvml" in sys.modules]


def short_stages():
    allocate(0)
    with gpuprobe.record() as recorder:
        for _ in range(30):
            with gpuprobe.stage("steady"):
                busy(0.05)
        for _ in range(300):
            with gpuprobe.stage("work"):
                time.sleep(0.001)
            with gpuprobe.stage("wait"):
                time.sleep(0.001)
    return recorder.recording.stages


def spike_in_a_stage():
    allocate(0)
    with gpuprobe.record("out/run.jsonl"), gpuprobe.stage("load"):
        spike("100MiB")
        time.sleep(0.1)
    return os.getpid()


def record_after_an_earlier_span():
    with gpuprobe.measure():
        old = allocate("1GiB")
    time.sleep(1.3)
    old.free()
    _kept = allocate("100MiB")
    with gpuprobe.record() as recorder:
        pass
    return [recorder.recording.usage.peak, [row["memory_bytes"] for row in recorder.recording.timeline()]]


def overlapping_recordings():
    first = gpuprobe.record().start()
    _a = allocate("10MiB")
    second = gpuprobe.record(interval="50ms").start()
    _b = allocate("20MiB")
    so_far = second.recording.usage
    first.stop()
    _c = allocate("40MiB")
    second.stop()
    usages = first.recording.usage, so_far, second.recording.usage
    return [[usage.start // MIB, usage.peak // MIB] for usage in usages]


def child_with_a_password():
    with gpuprobe.record("run.jsonl"):
        _worker = child("1GiB", "--password=hunter2")


def blocks_gained_over_many_stages():
    def repeat(times):
        for _ in range(times):
            with gpuprobe.stage("step"):
                pass
        gc.collect()
        return sys.getallocatedblocks()

    with gpuprobe.record():
        early = repeat(500)
        return repeat(5000) - early


def stage_in_a_compiled_function():
    import torch

    @torch.compile(backend="eager", fullgraph=True)
    def step(x):
        with gpuprobe.stage("inside"):
            return x + 1

    with gpuprobe.record() as recorder, gpuprobe.stage("outside"):
        result = step(torch.ones(1)).item()
    return [result, list(recorder.recording.stages)]
