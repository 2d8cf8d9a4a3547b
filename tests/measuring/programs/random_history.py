"""Random allocations and spans on two GPUs, with the true figures kept beside gpuprobe's."""

import random

import torch

import gpuprobe
from gpuprobe.measuring import Span, edge, inner_edge
from gpuprobe.testing import allocate
from program_tools import GIB, MIB
from torch_tools import tensor

GPUS = (0, 1)


class History:
    """The steps, and what they have made so far. A tensor or block is kept as (GPU, size, object)."""

    def __init__(self, seed):
        self.chance = random.Random(seed)
        self.tensors, self.blocks, self.holds, self.running, self.ended = [], [], [], [], []

    def in_use(self, gpu):
        return sum(size for on, size, _ in self.tensors + self.blocks if on == gpu)

    def take(self, live, make):
        gpu, size = self.chance.choice(GPUS), self.chance.randint(1, 150) * 2 * MIB
        live.append((gpu, size, make(size, gpu)))
        for _, truth in self.running:
            truth[gpu]["peak"] = max(truth[gpu]["peak"], self.in_use(gpu))

    def drop(self, live):
        return live and live.pop(self.chance.randrange(len(live)))

    def take_tensor(self):
        self.take(self.tensors, lambda size, gpu: tensor(size // MIB, f"cuda:{gpu}"))

    def drop_tensor(self):
        self.drop(self.tensors)

    # A raw block is only sampled, so readings on both sides of a change pin it down.
    def take_block(self):
        inner_edge()
        self.take(self.blocks, allocate)
        inner_edge()

    def drop_block(self):
        inner_edge()
        self.drop(self.blocks)
        inner_edge()

    def toggle_hold(self):
        if self.holds:
            self.holds.pop().release()
        else:
            self.holds.append(gpuprobe.hold(GIB, self.chance.choice(GPUS)))

    def reset_peak(self):
        torch.cuda.reset_peak_memory_stats(self.chance.choice(GPUS))

    def begin(self):
        span = Span("span")
        self.running.append((span, [{"start": self.in_use(gpu), "peak": self.in_use(gpu)} for gpu in GPUS]))
        edge(begin=[span], quick=self.chance.random() < 0.5)

    def end(self):
        if not self.running:
            return
        span, truth = self.drop(self.running)
        edge(end=[span], quick=self.chance.random() < 0.5)
        figures = [
            [seen["peak"], seen["peak"] - seen["start"], self.in_use(gpu) - seen["start"]]
            for gpu, seen in enumerate(truth)
        ]
        self.ended.append((span, figures))

    def step(self):
        steps = [self.take_tensor, self.drop_tensor] * 3 + [self.begin, self.end] * 2
        steps += [self.take_block, self.drop_block, self.toggle_hold, self.reset_peak, torch.cuda.empty_cache]
        self.chance.choice(steps)()


def spans(seed):
    history = History(seed)
    with gpuprobe.record() as recorder:
        for gpu in GPUS:
            allocate(0, gpu)
        torch.cuda.init()
        for _ in range(600):
            history.step()
    read_back = {span.number: span.usage for span in recorder.recording.spans}
    return [
        {
            "truth": truth,
            "figures": [[gpu.peak, gpu.added, gpu.kept] for gpu in span.usage.devices.values()],
            "same": span.revised() == read_back[span.number],
        }
        for span, truth in history.ended
    ]
