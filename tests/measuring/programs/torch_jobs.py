"""Jobs that use torch and then wait for the test."""

import psutil

import gpuprobe
from gpuprobe.testing import allocate
from program_tools import pause, show
from torch_tools import tensor


def pause_in_a_span():
    with gpuprobe.measure() as usage:
        tensor(100)
        pause()
    return usage.added, usage.attribution


def show_the_sampler_in_the_second_stage():
    with gpuprobe.record("run.jsonl"):
        with gpuprobe.stage("load"):
            _weights = tensor(100)
            tensor(200)
        with gpuprobe.hold("4GiB"), gpuprobe.stage("train"), allocate("1GiB"):
            (sampler,) = psutil.Process().children()
            show(sampler.pid)
            input()
