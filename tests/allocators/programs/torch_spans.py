"""Spans around torch's allocator. Most begin with a small tensor, so that the context is there."""

import contextlib
import random
import threading
import time

import torch

import gpuprobe
from gpuprobe.testing import allocate
from program_tools import MIB
from torch_tools import tensor


def measured(work):
    with gpuprobe.measure() as usage:
        _result = work()  # kept until the span has ended
    return usage


def known_sizes():
    def spike(mib, then=lambda: None):
        tensor(mib)
        torch.cuda.synchronize()
        then()

    spike(2)
    torch.cuda.empty_cache()
    return {
        "large": measured(lambda: spike(2048)),
        "small after large": measured(lambda: spike(10)),
        "large again": measured(lambda: spike(2048)),
        "idle": measured(lambda: None),
        "reset": measured(lambda: spike(512, torch.cuda.reset_peak_memory_stats)),
        "emptied": measured(lambda: spike(512, torch.cuda.empty_cache)),
        "with raw": measured(lambda: (tensor(256), allocate("128MiB"))),
    }


def counters_in_a_random_history(measuring):
    """All that the user can read of torch's counters after each step."""
    around = gpuprobe.measure if measuring else contextlib.nullcontext
    chance, live, seen, spans = random.Random(4), [], [], []

    def begin():
        spans.append(around())
        spans[-1].__enter__()

    steps = [
        lambda: live.append(tensor(chance.randint(1, 200))),
        lambda: tensor(chance.randint(1, 500)),
        lambda: live and live.pop(),
        lambda: chance.choice([torch.cuda, torch.accelerator]).reset_peak_memory_stats(),
        torch.cuda.empty_cache,
        begin,
        lambda: spans and spans.pop().__exit__(None, None, None),
    ]
    tensor(2)
    for _ in range(300):
        chance.choice(steps)()
        seen.append([torch.cuda.memory_stats_as_nested_dict(), torch.accelerator.max_memory_allocated()])
    return seen


def users_peak_and_then_a_graph():
    tensor(512)
    torch.cuda.synchronize()
    before = torch.cuda.max_memory_allocated()
    with gpuprobe.measure():
        tensor(16)
    after = torch.cuda.max_memory_allocated()
    with gpuprobe.record(), torch.cuda.graph(torch.cuda.CUDAGraph()), gpuprobe.stage("captured"):
        torch.zeros(1024, device="cuda")
    return before, after


def resets_in_nested_spans():
    tensor(1000)
    with gpuprobe.measure() as outer:
        tensor(600)
        torch.cuda.reset_peak_memory_stats()
        with gpuprobe.measure() as inner:
            tensor(100)
            torch.accelerator.reset_peak_memory_stats()
    return outer.added // MIB, inner.added // MIB


def raw_beside_and_after_a_tensor():
    tensor(2)
    beside = measured(lambda: (tensor(300), allocate("200MiB")))
    with gpuprobe.measure() as after:
        tensor(1000)
        torch.cuda.empty_cache()
        _block = allocate("600MiB")
    return beside, after


def spans_around_in_and_after_a_capture():
    tensor(2)
    with gpuprobe.measure() as outer, torch.cuda.graph(torch.cuda.CUDAGraph()), gpuprobe.measure() as inner:
        _kept = tensor(640)
    return outer, inner, measured(lambda: None)


def readings_while_a_thread_allocates():
    live = []

    def grow():
        for _ in range(200):
            live.append(tensor(50))
            time.sleep(0.0003)

    tensor(2)
    thread = threading.Thread(target=grow)
    with gpuprobe.measure() as usage:
        thread.start()
        while thread.is_alive():
            _ = usage.peak
    return usage


def first_and_third_gpu():
    tensor(2)
    with gpuprobe.measure() as usage:
        tensor(100), tensor(300, "cuda:2")
    return usage


def one_tensor(mib):
    tensor(2)
    with gpuprobe.measure() as usage:
        tensor(mib)
    return usage


def allocator_without_counters():
    def refuse(device):
        raise RuntimeError("this allocator does not support getDeviceStats")

    tensor(2)
    torch._C._cuda_memoryStats = refuse
    with gpuprobe.measure() as usage:
        _kept = tensor(100)
        torch.cuda.reset_peak_memory_stats()
    return usage.added // MIB
