"""Edges that meet something in the middle. A stopped sampler makes sure of the moment."""

import signal
import time

import psutil

import gpuprobe
from gpuprobe.allocators import ALLOCATORS, AllocatorReading
from gpuprobe.measuring import Span, edge, inner_edge, look_ahead
from gpuprobe.sampler.client import SamplerClient
from gpuprobe.testing import allocate
from program_tools import MIB


def the_sampler():
    (sampler,) = psutil.Process().children()
    return sampler


def answer_comes_late():
    allocate(0)
    with gpuprobe.measure() as outer:
        with allocate("300MiB"):
            time.sleep(0.3)
        time.sleep(0.1)
        the_sampler().suspend()
        inner_edge()  # gives up after a second, and the block's peak is in the answer that it waited for
        the_sampler().resume()
        time.sleep(0.3)
    return outer.added // MIB


def stage_in_a_signal_handler():
    def handler(number, frame):
        with gpuprobe.stage("in the handler"):
            pass
        the_sampler().resume()

    allocate(0)
    signal.signal(signal.SIGALRM, handler)
    with gpuprobe.record() as recorder, gpuprobe.measure() as usage:
        _kept = allocate("10MiB")
        the_sampler().suspend()
        signal.setitimer(signal.ITIMER_REAL, 0.1)
    stages = recorder.recording.stages
    return usage.added, usage.reason, {name: stage.reason for name, stage in stages.items()}


def allocator_grows_between_its_reading_and_the_drivers():
    """As if another thread did it. The block is the allocator's, and must not also count as outside."""
    blocks, read_driver = [], SamplerClient.read

    def read_allocators(active, contexts):
        size = sum(block.size for block in blocks)
        return dict.fromkeys(contexts.values(), AllocatorReading(size, size, size, size))

    def grow_around_the_reading(client, time, **options):
        blocks.append(allocate("100MiB"))
        readings = read_driver(client, time, **options)
        blocks.append(allocate("100MiB"))
        return readings

    allocate(0)
    ALLOCATORS.active, ALLOCATORS.read = lambda: [object()], read_allocators
    with gpuprobe.measure():
        _raw = allocate("400MiB")
        with gpuprobe.measure() as usage:
            SamplerClient.read = grow_around_the_reading
        SamplerClient.read = read_driver
    return usage.added // MIB, usage.kept // MIB, list(usage.kept_parts)


def edges_after_looking_ahead():
    """What each of 200 spans kept, of which every other one leaves a block just before it ends."""
    blocks, kept, asked = [allocate(0)], [], []
    read_driver = SamplerClient.read
    with gpuprobe.measure():
        SamplerClient.read = lambda *given, **options: asked.append(1) or read_driver(*given, **options)
        for number in range(200):
            edge(begin=[span := Span("test")], quick=True, just_read=True)
            blocks.append(allocate(2 * MIB * (number % 2)))
            look_ahead()
            edge(end=[span])
            kept.append(span.usage.kept // MIB)
    return kept, len(asked)
