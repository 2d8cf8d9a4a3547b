"""Workloads of known size on a real card. Sizes are in MiB, and the driver counts in steps of 2."""

import subprocess
import sys

import pytest

ALLOCATORS = ["", "expandable_segments:True", "backend:cudaMallocAsync"]
HAS_GPU = {
    "torch": "import torch; assert torch.cuda.is_available()",
    "cupy": "import cupy; assert cupy.cuda.runtime.getDeviceCount()",
    "jax": "import jax; assert jax.default_backend() == 'gpu'",
}
MEASURED = """
        from gpuprobe.testing import allocate, busy
        def measured(work):
            with gpuprobe.measure() as usage:
                result = work()
            return usage.added / MIB, usage.kept / MIB
"""
TORCH = """
        import torch
        def tensor(mib):
            return torch.empty(mib * MIB, dtype=torch.uint8, device="cuda")
"""


def needs(framework):
    if subprocess.run([sys.executable, "-c", HAS_GPU[framework]], capture_output=True).returncode:
        pytest.skip(f"needs {framework} with a GPU")


def near(added, kept, slack=2):
    return pytest.approx([added, kept], abs=slack)


def test_raw_driver_calls(machine):
    first, steady, brief, gil_held, idle = machine.value(
        MEASURED
        + """
        import ctypes
        def spike(mib, wait):
            with allocate(mib * MIB):
                wait()
        show([
            measured(lambda: spike(256, lambda: time.sleep(0.2))),
            measured(lambda: allocate("512MiB")),
            measured(lambda: spike(128, lambda: time.sleep(0.03))),
            measured(lambda: spike(64, lambda: ctypes.PyDLL(None).usleep(200_000))),
            measured(lambda: None),
        ])
    """
    )
    assert [first, steady, brief, gil_held, idle] == [
        near(256, 0),
        near(512, 512),
        near(128, 0),
        near(64, 0),
        near(0, 0),
    ]


def test_a_child_counts_with_its_context(machine):
    bare, loaded = machine.value(
        MEASURED
        + """
        code = "import sys, time, gpuprobe; block = gpuprobe.testing.allocate(sys.argv[1]); time.sleep(0.3)"
        def child(size):
            subprocess.run([sys.executable, "-c", code, size], check=True)
            time.sleep(0.5)  # the driver takes a moment to give a process's memory back
        show([measured(lambda: child("0B")), measured(lambda: child("512MiB"))])
    """
    )
    assert loaded == near(bare[0] + 512, 0)


def test_a_neighbour_is_not_ours(machine):
    machine.neighbour("1GiB")
    assert machine.value(
        MEASURED
        + """
        allocate(0)
        show(measured(lambda: allocate("256MiB")))
    """
    ) == near(256, 256)


def test_load(machine):
    usage = machine.value("""
        gpuprobe.testing.allocate(0)
        with gpuprobe.measure() as usage:
            gpuprobe.testing.busy(3, duty=0.5)
        show(usage)
    """)
    if usage["shared"] or usage["load"] is None:
        pytest.skip("needs a whole card to itself")
    assert usage["load"] == pytest.approx(50, abs=10)


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_torch(machine, monkeypatch, allocator):
    needs("torch")
    for name in ("PYTORCH_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF"):
        monkeypatch.setenv(name, allocator)
    answers = machine.value(
        MEASURED
        + TORCH
        + """
        def spike(mib, then=lambda: None):
            tensor(mib)
            torch.cuda.synchronize()
            then()
        spike(2)
        torch.cuda.empty_cache()
        show({
            "large": measured(lambda: spike(2048)),
            "small after large": measured(lambda: spike(10)),
            "large again": measured(lambda: spike(2048)),
            "reset": measured(lambda: spike(512, torch.cuda.reset_peak_memory_stats)),
            "emptied": measured(lambda: spike(512, torch.cuda.empty_cache)),
            "with raw": measured(lambda: (tensor(256), allocate("128MiB"))),
        })
    """
    )
    assert answers == {
        "large": near(2048, 0),
        "small after large": near(10, 0),
        "large again": near(2048, 0),
        "reset": near(512, 0),
        "emptied": near(512, 0),
        "with raw": near(384, 384),
    }


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_torchs_peak_and_graph_capture_are_undisturbed(machine, monkeypatch, allocator):
    needs("torch")
    for name in ("PYTORCH_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF"):
        monkeypatch.setenv(name, allocator)
    before, after = machine.value(
        TORCH
        + """
        tensor(512)
        torch.cuda.synchronize()
        before = torch.cuda.max_memory_allocated()
        with gpuprobe.measure():
            tensor(16)
        after = torch.cuda.max_memory_allocated()
        with gpuprobe.record(), torch.cuda.graph(torch.cuda.CUDAGraph()), gpuprobe.stage("captured"):
            torch.zeros(1024, device="cuda")
        show([before, after])
    """
    )
    assert before == after >= 512 * 2**20


def test_cupy(machine):
    needs("cupy")
    assert machine.value(
        MEASURED
        + """
        import cupy
        def spike(mib):
            cupy.empty(mib * MIB, cupy.uint8)
        spike(2)
        show([measured(lambda: spike(mib)) for mib in (1024, 10, 1024)])
    """
    ) == [near(1024, 0), near(10, 0), near(1024, 0)]


def test_jax(machine):
    needs("jax")
    answer, footprint = machine.value(
        MEASURED
        + """
        import jax.numpy as jnp
        def array(mib):
            return jnp.zeros(mib * MIB, jnp.uint8).block_until_ready()
        array(2)
        with gpuprobe.measure() as usage:
            answer = measured(lambda: array(512))
        show([answer, usage.footprint / MIB])
    """
    )
    assert answer == near(512, 512, slack=32)  # compiling for a new shape loads a kernel
    assert footprint > 1024
