import pytest

ALLOCATORS = ["", "expandable_segments:True", "backend:cudaMallocAsync"]


def test_a_graphs_pool_is_in_use_for_as_long_as_the_graph_lives(machine):
    machine.real_torch("1x24GiB")
    assert machine.value("torch_hidden_memory.py::graphs") == {
        "from before": 100,
        "kept": [2048, 2048],
        "beside it": [10, 10],
        "replayed": [0, 0],
        "dropped": [0, -2048],
        "reset": [0, -100],
        "passing": [512, 0],
        "tensor beside a passing one": [900, 0],
        "tensor before one is dropped": [400, -500],
        "output dropped": [600, 600],
    }


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_a_cublas_workspace_is_the_librarys_and_a_tensor_of_its_size_is_not(machine, allocator):
    machine.real_torch("1x24GiB", allocator=allocator)
    assert machine.value("torch_hidden_memory.py::workspaces") == {
        "new stream": [8, 0],
        "tensor of that size": [32, 32],
        "both": [40, 32],
        "cleared": [0, 0],
    }


def test_a_workspace_is_taken_off_the_gpu_that_has_it(machine):
    machine.real_torch("2x24GiB")
    assert machine.value("torch_hidden_memory.py::workspace_on_the_second_gpu") == [0, 0]


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_a_failed_request_is_not_memory_that_the_span_had(machine, allocator):
    machine.real_torch("1x24GiB", allocator=allocator)
    assert machine.value("torch_hidden_memory.py::failed_requests") == [2000, 2000]
