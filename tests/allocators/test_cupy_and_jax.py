import sys
from importlib.util import find_spec
from types import SimpleNamespace

import pytest

from gpuprobe.allocators.unreadable import UnreadableAllocator
from machines import GIB, MIB


def test_cupy_peaks_are_exact_also_inside_its_cache(machine):
    machine.real_cupy()
    spans = machine.value("cupy_spans.py::passing_arrays", 1024, 10, 100, 1024)
    assert [(usage["added"], usage["kept"], usage["exact"]) for usage in spans] == [
        (mib * MIB, 0, True) for mib in (1024, 10, 100, 1024)
    ]


def test_cupy_in_another_thread_is_seen_by_its_growth_and_not_exact(machine):
    machine.real_cupy()
    assert machine.value("cupy_spans.py::array_in_another_thread") == [100 * MIB, False]


def test_a_failure_in_our_hook_does_not_reach_the_allocation(machine):
    machine.real_cupy()
    result = machine.run("cupy_spans.py::array_while_the_pool_cannot_be_read")
    assert result.stdout == "[7]\n"
    assert result.stderr.count("CupyAllocator failed") == 1


def test_reading_cupys_pool_makes_no_context_on_another_card(machine):
    machine.real_torch("2x24GiB")
    machine.real_cupy()
    assert machine.value("cupy_spans.py::processes_after_torch_used_the_second_gpu") == [0, 1]


def test_jaxs_preallocation_is_footprint_and_only_a_new_high_is_exact(machine):
    machine.jax_stand_in()
    first, lower, higher = machine.value("jax_spans.py::first_lower_and_higher")
    assert (first["added"], first["kept"]) == (200 * MIB, 0)
    assert first["footprint"] > 17 * GIB
    assert (lower["added"], lower["exact"]) == (50 * MIB, False)
    assert (higher["added"], higher["exact"]) == (400 * MIB, True)


def test_the_peaks_of_two_pools_may_not_have_coincided(machine):
    machine.real_torch()
    machine.real_cupy()
    assert machine.value("cupy_spans.py::tensor_and_array") == [300 * MIB, False]


def test_cupys_arrays_count_on_the_gpu_that_has_them(machine):
    machine.real_cupy("2x24GiB")
    assert machine.value("cupy_spans.py::arrays_on_the_second_gpu") == [[1, 0, True], [2048, 0, True]]


def test_a_users_own_cupy_pool_is_read_and_not_kept_alive(machine):
    machine.real_cupy("1x24GiB")
    spans, gone = machine.value("cupy_spans.py::arrays_in_own_pools")
    assert spans == [[9000, 0], [8192, 0]]
    assert gone


def test_reuse_by_an_allocator_that_we_cannot_read_is_unknown_and_not_zero(machine):
    machine.real_cupy("1x24GiB")
    first, second = machine.value("cupy_spans.py::arrays_of_an_allocator_that_we_cannot_read")
    assert (first["added"], first["lower_bound"]) == (GIB, False)
    assert (second["added"], second["kept"], second["lower_bound"]) == (None, 0, True)
    assert "reused" in second["reason"]


def test_an_allocation_from_cupys_cache_reads_no_pool(machine):
    machine.real_cupy("1x24GiB")
    assert machine.value("cupy_spans.py::readings_of_the_pool_for_many_arrays") == [["_allocated"], 512_000]


@pytest.mark.parametrize("reports_its_pool", [True, False])
def test_jax_below_its_earlier_peak_gives_a_lower_bound_that_is_never_zero(machine, reports_its_pool):
    machine.real_bindings()
    assert machine.value("jax_statistics.py::spans", reports_its_pool) == {
        "first": [2, 0, False],
        "new high, then lower": [9000, 0, False],
        "lower": [None, 0, True],
        "lower, some kept": [100, 100, True],
        "raw": [300, 300, False],
        "idle": [0, 0, False],
    }


@pytest.mark.parametrize("reports_its_pool", [True, False])
def test_a_hold_cannot_leave_less_than_jax_has_cached(machine, reports_its_pool):
    machine.real_bindings()
    message, leases = machine.value("jax_statistics.py::leave", reports_its_pool)
    assert "cannot leave only 1.00 GiB" in message
    assert leases == []


def test_what_numba_has_put_off_freeing_is_not_kept(machine):
    if not find_spec("numba"):
        pytest.skip("needs Numba")
    machine.real_driver()
    assert machine.value("numba_spans.py::freed_and_kept") == [[256, 0], [64, 64]]


def test_a_cupy_pool_that_is_not_read_counts_once(machine):
    machine.real_cupy("1x24GiB")
    assert machine.value("cupy_spans.py::arrays_of_pools_that_are_not_read") == [300, 200, 0, 0]


@pytest.mark.parametrize(("gpus", "expected"), [(None, False), (0, False), (1, True)])
def test_tensorflow_counts_only_once_it_has_a_gpu(monkeypatch, gpus, expected):
    context = None if gpus is None else SimpleNamespace(_num_gpus=gpus)
    monkeypatch.setitem(sys.modules, "tensorflow.python.eager.context", SimpleNamespace(_context=context))
    assert UnreadableAllocator().attach(lambda: None) is expected
