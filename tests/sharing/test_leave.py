"""After `hold(leave=X)`, nothing larger than X fits, whatever is cached."""

import pytest

ALLOCATORS = ["", "expandable_segments:True", "backend:cudaMallocAsync"]
RIGHT = {"during": [True, False], "lent": True, "again": False, "after": True, "kept": 0}


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_a_segment_that_one_tensor_pins_is_not_left(machine, allocator):
    machine.real_torch("1x24GiB", allocator=allocator)
    assert machine.value("leave_with_caches.py::pinned_by_a_tensor") == RIGHT


def test_a_chunk_that_one_array_pins_is_not_left(machine):
    machine.real_cupy("1x24GiB")
    assert machine.value("leave_with_caches.py::pinned_by_an_array") == RIGHT


@pytest.mark.parametrize(("seed", "allocator"), [(1, ""), (2, "expandable_segments:True")])
def test_fragments_on_any_stream_are_not_left(machine, seed, allocator):
    machine.real_torch("1x24GiB", allocator=allocator)
    most, added = machine.value("leave_with_caches.py::most_that_fits_in_pieces", seed)
    assert 460 <= most <= 512
    assert added == 0


def test_a_cache_that_cannot_be_filled_makes_the_hold_raise(machine):
    machine.real_torch("1x24GiB")
    assert "2.93 GiB cached" in machine.value("leave_with_caches.py::cached_in_a_users_own_pool")
