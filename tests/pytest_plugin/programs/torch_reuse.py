"""Tests whose tensors mostly come from torch's cache."""

import torch

from torch_tools import tensor


def test_large():
    tensor(2048)


def test_small():
    tensor(10)


def test_users_peak():
    assert torch.cuda.max_memory_allocated() == 2**31


def test_large_again():
    tensor(2048)
    torch.cuda.reset_peak_memory_stats()


def test_fails():
    _block = tensor(500)
    raise AssertionError("the traceback keeps the block")


def test_idle():
    pass
