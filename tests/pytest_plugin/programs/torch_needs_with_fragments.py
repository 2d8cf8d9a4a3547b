"""12 GiB of cache lie in pieces of 100 MiB between live tensors, so a large tensor cannot have them."""

import pytest

from suite_tools import KEPT
from torch_tools import tensor


def test_fragments():
    tensor(122 * 102)
    pairs = [(tensor(100), tensor(2)) for _ in range(122)]
    KEPT.extend(pin for _, pin in pairs)


@pytest.mark.gpu_needs(memory="16GiB")
def test_too_large():
    tensor(16 * 1024)


@pytest.mark.gpu_needs(memory="8GiB")
def test_fits():
    tensor(8 * 1024)
