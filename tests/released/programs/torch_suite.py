"""The suite behind data/xdist.jsonl."""

import time

import pytest
import torch

import gpuprobe
from gpuprobe.testing import allocate, busy

LEAKED = []


def tensor(mib):
    return torch.empty(mib * 2**20, dtype=torch.uint8, device="cuda")


@pytest.fixture(scope="module")
def model():
    return tensor(200)


def test_forward(model):
    with gpuprobe.stage("forward"):
        tensor(300)


def test_fails(model):
    assert tensor(40).numel() == 0


def test_leaks():
    LEAKED.append(tensor(64))


def test_works_outside_torch():
    with allocate("128MiB"):
        busy(0.7, duty=0.5)


def test_uses_no_gpu():
    time.sleep(0.01)


@pytest.mark.skip(reason="to have this outcome too")
def test_skipped():
    pass


def awkward():
    with gpuprobe.stage("file \udcff.pt"):  # xdist cannot send a test's name with a lone surrogate
        tensor(20)


globals()['test_\x1b[31m\t<größe>"'] = awkward
