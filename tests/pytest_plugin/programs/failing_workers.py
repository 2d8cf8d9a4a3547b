"""Errors as they arrive from worker processes."""

import concurrent.futures
import multiprocessing

import torch
import torch.multiprocessing

from pytest_gpuprobe.out_of_memory import is_out_of_memory


def starves(rank=0):
    torch.empty(2**50, dtype=torch.uint8, device="cuda")


def asserts(rank=0):
    raise AssertionError("expected CUDA out of memory")


def handles_it_and_fails(rank=0):
    try:
        starves()
    except torch.OutOfMemoryError:
        raise KeyError(rank) from None


def in_torchs_worker(work):
    torch.multiprocessing.start_processes(work, start_method="fork")


def in_a_pool(work):
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        pool.submit(work).result()


def verdicts():
    found = []
    for launch in (in_torchs_worker, in_a_pool):
        for work in (starves, asserts, handles_it_and_fails):
            try:
                launch(work)
            except Exception as error:
                found.append(is_out_of_memory(error))
    return found
