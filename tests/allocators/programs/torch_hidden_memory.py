"""Memory that torch's counter of allocated bytes gets wrong."""

import contextlib

import torch

import gpuprobe
from program_tools import MIB
from torch_tools import tensor


def figures(work):
    """`added` and `kept` in MiB, while the result of `work` lives."""
    with gpuprobe.measure() as usage:
        _result = work()
    return round(usage.added / MIB), round(usage.kept / MIB)


def capture(mib):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        tensor(mib)
    return graph


def dropped_output():
    """The output's memory stays the graph's."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        outputs = [tensor(500)]
    return figures(lambda: (tensor(600), outputs.clear()))


def graphs():
    tensor(2).zero_()  # loads torch's kernels
    live = [capture(100)]
    with gpuprobe.measure() as first:
        pass
    return {
        "from before": round(first.start / MIB),
        "kept": figures(lambda: live.append(capture(2048))),
        "beside it": figures(lambda: tensor(10)),
        "replayed": figures(live[1].replay),
        "dropped": figures(lambda: live.pop() and None),
        "reset": figures(live[0].reset),
        "passing": figures(lambda: capture(512) and None),
        "tensor beside a passing one": figures(lambda: len([capture(500), tensor(400)])),
        "tensor before one is dropped": figures(lambda: live.append(capture(500)))
        and figures(lambda: len([tensor(400), live.pop()])),
        "output dropped": dropped_output(),
    }


def product(device="cuda"):
    matrix = torch.ones(1024, 1024, device=device)
    matrix @ matrix


def on_a_new_stream(work):
    with torch.cuda.stream(torch.cuda.Stream()):
        return work()


def workspaces():
    product()
    return {
        "new stream": figures(lambda: on_a_new_stream(product)),
        "tensor of that size": figures(lambda: tensor(32)),
        "both": figures(lambda: (tensor(32), on_a_new_stream(product))),
        "cleared": figures(torch._C._cuda_clearCublasWorkspaces),
    }


def workspace_on_the_second_gpu():
    product(0), product(1)
    with gpuprobe.measure() as usage, torch.cuda.device(1):
        on_a_new_stream(product)
    return [gpu.kept for gpu in usage.devices.values()]


def failed_requests():
    def fail():
        kept = tensor(2000)
        for _ in range(20):
            with contextlib.suppress(torch.OutOfMemoryError):
                tensor(23_500)
        return kept

    tensor(2)
    return figures(fail)
