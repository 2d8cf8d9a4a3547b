"""Blocks that are made along with the CUDA context, by raw driver calls."""

import gpuwork

import gpuprobe
from program_tools import MIB


def in_a_span(mib):
    with gpuprobe.measure() as usage:
        gpuwork.alloc(mib)
    return usage.added // MIB, usage.new_context, usage.others


def before_the_first_span(mib):
    gpuwork.alloc(mib)
    with gpuprobe.measure() as usage:
        pass
    return usage.start // MIB


def beside_torch(mib):
    import torch

    with gpuprobe.measure() as usage:
        _tensor = torch.ones(MIB, device="cuda")
        gpuwork.alloc(mib)
    return usage.added // MIB


def exact_after_a_block(mib):
    gpuwork.alloc(mib)
    with gpuprobe.measure() as usage:
        pass
    return usage.exact
