import pytest
import torch

from suite_tools import KEPT
from torch_tools import tensor


@pytest.mark.gpu_limit("10MiB")
@pytest.mark.parametrize("number", range(2))
def test_side_stream(number):
    with torch.cuda.stream(torch.cuda.Stream()):
        matrix = torch.ones(512, 512, device="cuda")
        matrix @ matrix


def test_keeps_a_graph():
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        tensor(2048)
    KEPT.append(graph)
