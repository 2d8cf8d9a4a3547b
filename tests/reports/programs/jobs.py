"""Jobs that record themselves to r.jsonl."""

import time

import gpuprobe
from gpuprobe import driver
from gpuprobe.testing import allocate


def allocating():
    with gpuprobe.record("r.jsonl"), gpuprobe.stage("work"), allocate("2GiB"), gpuprobe.measure():
        time.sleep(0.5)


def holding(*sizes):
    with gpuprobe.record("r.jsonl"), allocate("1GiB"):
        for size in sizes:
            with gpuprobe.hold(size):
                time.sleep(0.1)


def only_holding():
    with gpuprobe.record("r.jsonl"), gpuprobe.hold("1GiB"):
        pass


def waiting_to_be_killed():
    with gpuprobe.record("r.jsonl"), gpuprobe.stage("train"), allocate("2GiB"), gpuprobe.measure():
        print(flush=True)
        time.sleep(600)


def starting_cuda():
    with gpuprobe.record("r.jsonl"), gpuprobe.stage("start"):
        driver.cuda().retain(0)


def idle():
    with gpuprobe.record("r.jsonl"), gpuprobe.stage("work"):
        pass
