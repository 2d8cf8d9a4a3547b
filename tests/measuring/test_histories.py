"""Random histories of allocations, against the truth that the program itself keeps."""

import pytest


@pytest.mark.parametrize(
    ("seed", "allocator"), [(1, ""), (2, "expandable_segments:True"), (3, "backend:cudaMallocAsync")]
)
def test_figures_are_the_truth_and_read_back_the_same(machine, seed, allocator):
    machine.real_torch("2x80GiB", allocator)
    spans = machine.value("random_history.py::spans", seed)
    assert len(spans) > 30
    assert [span["figures"] for span in spans] == [span["truth"] for span in spans]
    assert all(span["same"] for span in spans)
