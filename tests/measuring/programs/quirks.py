"""Jobs for machines with quirks."""

import time

import gpuprobe
from gpuprobe import driver
from gpuprobe.testing import allocate, busy
from job_tools import spike


def list_and_record():
    gpuprobe.devices()
    with gpuprobe.record():
        pass
    return [driver.cuda().started(), sum(len(gpu.processes) for gpu in gpuprobe.devices())]


def record_work():
    with gpuprobe.record() as recorder:
        busy(0.7)
    return [recorder.recording.usage, list({row["load_percent"] for row in recorder.recording.timeline()})]


def idle_with_a_context():
    allocate(0)
    with gpuprobe.measure() as usage:
        time.sleep(1)
    return [usage.load, usage.shared]


def two_spans():
    with gpuprobe.record() as recorder:
        with gpuprobe.stage("first"):
            spike("200MiB")
        with gpuprobe.measure() as second:
            _kept = allocate("100MiB")
    return [recorder.recording.stages["first"], second]


def select_and_measure():
    with gpuprobe.select(), gpuprobe.measure() as usage:
        _block = allocate("100MiB")
    return [usage.added, usage.load, gpuprobe.devices()[0].error]
