import importlib.util
import re
from pathlib import Path

import pytest

from gpuprobe.allocators.torch.counters import RELEASES, RESETS, STATS
from machines import GIB, MIB

ALLOCATORS = ["", "expandable_segments:True", "backend:cudaMallocAsync"]


def test_the_private_names_that_we_wrap_are_still_torchs():
    torch = importlib.util.find_spec("torch") or pytest.skip("needs torch")
    folder = Path(torch.origin).parent
    declared = (folder / "_C" / "__init__.pyi").read_text(encoding="utf-8")
    callers = "".join(
        (folder / name / "memory.py").read_text(encoding="utf-8") for name in ("cuda", "accelerator")
    )
    for name in (*STATS, *RESETS, *RELEASES):
        assert re.search(rf"^def {name}\((\w+: _int)?\)", declared, re.MULTILINE)
        assert f"torch._C.{name}(" in callers  # looked up at each call, so a wrapper is seen


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_the_cache_hides_nothing_and_counts_only_as_footprint(machine, allocator):
    machine.real_torch(allocator=allocator)
    spans = machine.value("torch_spans.py::known_sizes")
    expected = {
        "large": [2048, 0],
        "small after large": [10, 0],
        "large again": [2048, 0],
        "idle": [0, 0],
        "reset": [512, 0],
        "emptied": [512, 0],
        "with raw": [384, 384],
    }
    slack = 2 if machine.on_real_gpu else 0  # one of the driver's steps
    assert {name: [usage["added"] / MIB, usage["kept"] / MIB] for name, usage in spans.items()} == {
        name: pytest.approx(figures, abs=slack) for name, figures in expected.items()
    }
    for name in ("large", "small after large", "large again", "idle"):
        assert spans[name]["exact"] and spans[name]["footprint"] > 2 * GIB, name


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_the_user_reads_the_same_counters_with_and_without_us(machine, allocator):
    machine.real_torch(allocator=allocator)
    with_us = machine.value("torch_spans.py::counters_in_a_random_history", True)
    assert with_us == machine.value("torch_spans.py::counters_in_a_random_history", False)


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_torchs_peak_and_graph_capture_are_undisturbed(machine, allocator):
    machine.real_torch(allocator=allocator)
    before, after = machine.value("torch_spans.py::users_peak_and_then_a_graph")
    assert before == after >= 512 * MIB


def test_neither_the_users_resets_nor_inner_spans_lower_our_peak(machine):
    machine.real_torch()
    assert machine.value("torch_spans.py::resets_in_nested_spans") == [600, 100]


def test_the_span_that_imports_torch_is_not_charged_for_the_context(machine):
    machine.real_torch("1x24GiB")
    usage = machine.value("late_imports.py::product_in_the_span_that_imports_torch")
    assert (usage["added"], usage["kept"]) == (8 * MIB, 0)
    assert usage["new_context"] and not usage["exact"]


def test_raw_memory_adds_to_the_pools_but_not_across_a_cache_release(machine):
    machine.real_torch()
    beside, after = machine.value("torch_spans.py::raw_beside_and_after_a_tensor")
    assert (beside["added"], beside["added_parts"]) == (500 * MIB, [300 * MIB, 200 * MIB, 0])
    assert not beside["exact"]
    assert (after["added"], after["kept"]) == (1000 * MIB, 600 * MIB)


def test_an_edge_leaves_a_graph_capture_alone_and_says_that_it_did(machine):
    machine.real_torch("1x24GiB", allocator="backend:cudaMallocAsync")
    outer, inner, after = machine.value("torch_spans.py::spans_around_in_and_after_a_capture")
    assert (outer["added"], inner["added"], after["added"], after["start"]) == (640 * MIB, None, 0, 640 * MIB)
    assert "graph" in inner["reason"]


def test_a_pool_that_another_thread_grows_during_edges_counts_once(machine):
    machine.real_torch("1x24GiB")
    usage = machine.value("torch_spans.py::readings_while_a_thread_allocates")
    assert (usage["added"], usage["added_parts"]) == (10_000 * MIB, [10_000 * MIB, 0, 0])


def test_each_card_has_its_own_figures_and_the_top_level_the_largest(machine):
    machine.real_torch("3x24GiB")
    usage = machine.value("torch_spans.py::first_and_third_gpu")
    assert [card["added"] // MIB for card in usage["devices"].values()] == [100, 0, 300]
    assert usage["added"] == 300 * MIB


def test_with_no_nvml_the_pool_still_gives_figures(machine):
    machine.real_torch(init_error=18)
    usage = machine.value("torch_spans.py::one_tensor", 100)
    assert (usage["added"], usage["footprint"], usage["attribution"]) == (100 * MIB, None, "allocator")


def test_an_allocator_without_counters_is_measured_by_the_driver(machine):
    machine.real_torch()
    result = machine.run("torch_spans.py::allocator_without_counters")
    assert result.stdout == "100\n"
    assert result.stderr.count("gpuprobe:") == 1


def test_mocks_of_the_frameworks_mislead_nobody(machine):
    machine.real_torch()
    assert machine.value("late_imports.py::mocked_frameworks") == [10, 20]


def test_measuring_starts_no_framework(machine):
    machine.real_torch()
    machine.real_cupy()
    machine.jax_stand_in()
    assert machine.value("late_imports.py::frameworks_that_are_only_imported") == [0, False, False]
