"""Workloads of known size for the programs that use torch on a GPU."""

import torch

from program_tools import MIB


def tensor(mib, device="cuda"):
    """A block from torch's allocator. It runs no kernel."""
    return torch.empty(mib * MIB, dtype=torch.uint8, device=device)


def product():
    """A matrix product that uses 8 MiB. The first one also loads kernels and leaves a cuBLAS workspace."""
    matrix = torch.ones(1024, 1024, device="cuda")
    matrix @ matrix
    torch.cuda.synchronize()
