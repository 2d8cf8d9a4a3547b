import os

from torch_tools import product, tensor


def test_product():
    product()


def test_block():
    tensor(int(os.environ["BLOCK_MIB"]))
