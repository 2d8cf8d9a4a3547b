import importlib.util
import re
from pathlib import Path

import pytest

from gpuprobe.pools.torch import RELEASES, RESETS, STATS
from machines import GIB, MIB

ALLOCATORS = ["", "expandable_segments:True", "backend:cudaMallocAsync"]
WARM = """
        import torch
        def tensor(mib, device="cuda"):
            return torch.empty(mib * MIB, dtype=torch.uint8, device=device)
        tensor(2)
"""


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
    machine.stand_ins(allocator)
    spans = machine.value(
        WARM
        + """
        spans = []
        for mib in (2048, 10, 2048, 0):
            with gpuprobe.measure() as usage:
                mib and tensor(mib)
            spans.append(usage)
        show(spans)
    """
    )
    assert [usage["added"] // MIB for usage in spans] == [2048, 10, 2048, 0]
    assert all(usage["kept"] == 0 and usage["exact"] and usage["footprint"] > 2 * GIB for usage in spans)


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_the_user_reads_the_same_counters_with_and_without_us(machine, allocator):
    machine.stand_ins(allocator)
    script = (
        WARM
        + """
        import contextlib, random
        chance, live, seen, spans = random.Random(4), [], [], []
        steps = [
            lambda: live.append(tensor(chance.randint(1, 200))),
            lambda: tensor(chance.randint(1, 500)),
            lambda: live and live.pop(),
            lambda: chance.choice([torch.cuda, torch.accelerator]).reset_peak_memory_stats(),
            torch.cuda.empty_cache,
            lambda: spans.append(AROUND()) or spans[-1].__enter__(),
            lambda: spans and spans.pop().__exit__(None, None, None),
        ]
        for _ in range(300):
            chance.choice(steps)()
            seen.append([torch.cuda.memory_stats_as_nested_dict(), torch.accelerator.max_memory_allocated()])
        show(seen)
    """
    )
    with_us = machine.value(script.replace("AROUND", "gpuprobe.measure"))
    assert with_us == machine.value(script.replace("AROUND", "contextlib.nullcontext"))


def test_neither_the_users_resets_nor_inner_spans_lower_our_peak(machine):
    assert machine.value(
        WARM
        + """
        tensor(1000)
        with gpuprobe.measure() as outer:
            tensor(600)
            torch.cuda.reset_peak_memory_stats()
            with gpuprobe.measure() as inner:
                tensor(100)
                torch.accelerator.reset_peak_memory_stats()
        show([outer.added // MIB, inner.added // MIB])
    """
    ) == [600, 100]


def test_the_span_that_imports_torch_is_not_charged_for_the_context(machine):
    usage = machine.value("""
        with gpuprobe.measure() as usage:
            import torch
            matrix = torch.randn(1024, 1024, device="cuda")
            matrix @ matrix
            del matrix
        show(usage)
    """)
    assert (usage["added"], usage["kept"]) == (40 * MIB, 32 * MIB)
    assert usage["new_context"] and not usage["exact"]


def test_raw_memory_adds_to_the_pools_but_not_across_a_cache_release(machine):
    beside, after = machine.value(
        WARM
        + """
        with gpuprobe.measure() as beside:
            both = tensor(300), gpuprobe.testing.allocate("200MiB")
        del both
        with gpuprobe.measure() as after:
            tensor(1000)
            torch.cuda.empty_cache()
            block = gpuprobe.testing.allocate("600MiB")
        show([beside, after])
    """
    )
    assert (beside["added"], beside["added_parts"], beside["exact"]) == (
        500 * MIB,
        [300 * MIB, 200 * MIB, 0],
        False,
    )
    assert (after["added"], after["kept"]) == (1000 * MIB, 600 * MIB)


def test_an_edge_leaves_a_graph_capture_alone_and_says_that_it_did(machine):
    machine.stand_ins("backend:cudaMallocAsync")
    outer, inner, after = machine.value(
        WARM
        + """
        with gpuprobe.measure() as outer, torch.cuda.graph(torch.cuda.CUDAGraph()):
            with gpuprobe.measure() as inner:
                kept = tensor(640)
        with gpuprobe.measure() as after:
            pass
        show([outer, inner, after])
    """
    )
    assert (outer["added"], inner["added"], after["added"], after["start"]) == (640 * MIB, None, 0, 640 * MIB)
    assert "graph" in inner["reason"]


def test_a_pool_that_another_thread_grows_during_edges_counts_once(machine):
    usage = machine.value(
        WARM
        + """
        import threading
        live = []
        def grow():
            for _ in range(200):
                live.append(tensor(50))
                time.sleep(0.0003)
        thread = threading.Thread(target=grow)
        with gpuprobe.measure() as usage:
            thread.start()
            while thread.is_alive():
                usage.peak
        show(usage)
    """
    )
    assert (usage["added"], usage["added_parts"]) == (10_000 * MIB, [10_000 * MIB, 0, 0])


def test_each_card_has_its_own_figures_and_the_top_level_the_largest(machine):
    machine.cards("3x24GiB")
    usage = machine.value(
        WARM
        + """
        with gpuprobe.measure() as usage:
            tensor(100), tensor(300, "cuda:2")
        show(usage)
    """
    )
    assert [card["added"] // MIB for card in usage["devices"].values()] == [100, 0, 300]
    assert usage["added"] == 300 * MIB


def test_with_no_nvml_the_pool_still_gives_figures(machine):
    machine.real_bindings(init_error=18)
    usage = machine.value(
        WARM
        + """
        with gpuprobe.measure() as usage:
            tensor(100)
        show(usage)
    """
    )
    assert (usage["added"], usage["footprint"], usage["attribution"]) == (100 * MIB, None, "allocator")


def test_an_allocator_without_counters_is_measured_by_the_driver(machine):
    result = machine.run(
        WARM
        + """
        def refuse(device):
            raise RuntimeError("this allocator does not support getDeviceStats")
        torch._C._cuda_memoryStats = refuse
        with gpuprobe.measure() as usage:
            kept = tensor(100)
            torch.cuda.reset_peak_memory_stats()
        show(usage.added // MIB)
    """
    )
    assert result.stdout == "100\n"
    assert result.stderr.count("gpuprobe:") == 1


def test_mocks_of_the_frameworks_mislead_nobody(machine):
    assert machine.value("""
        from unittest import mock
        fakes = {name: mock.MagicMock() for name in ("torch", "cupy", "jax", "jax._src.xla_bridge")}
        block = gpuprobe.testing.allocate(0)
        with mock.patch.dict(sys.modules, fakes), gpuprobe.measure() as first:
            block = gpuprobe.testing.allocate("10MiB")
        import torch
        with gpuprobe.measure(), mock.patch("torch.cuda.is_current_stream_capturing", return_value=True):
            with gpuprobe.measure() as second:
                torch.empty(5 * MIB, device="cuda")
        show([first.added // MIB, second.added // MIB])
    """) == [10, 20]


def test_measuring_starts_no_framework(machine):
    assert machine.value("""
        import cupy, jax, torch
        with gpuprobe.measure() as usage:
            pass
        show([usage.footprint, torch.cuda.is_initialized(), gpuprobe.driver.cuda().started()])
    """) == [0, False, False]
