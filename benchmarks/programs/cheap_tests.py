"""Tests that take next to no time themselves. KIND is `empty`, `tensor` or `keeps`."""

import os

import pytest
import torch

KIND, NUMBERS = os.environ["KIND"], range(int(os.environ["TESTS"]))
KEPT = []

torch.ones(1, device="cuda")


@pytest.fixture
def tensor():
    return torch.ones(128, device="cuda")


if KIND == "empty":

    @pytest.mark.parametrize("number", NUMBERS)
    def test_empty(number):
        pass

else:

    @pytest.mark.parametrize("number", NUMBERS)
    def test_tensor(tensor, number):
        doubled = tensor + tensor
        if KIND == "keeps":
            KEPT.append(doubled)
