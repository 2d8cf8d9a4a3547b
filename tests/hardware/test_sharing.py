"""Selecting and holding on the real driver. Each script is a fresh process, in which CUDA has not started."""

import json
import subprocess
import sys
import textwrap
from importlib.util import find_spec

import pytest

from machines import GIB, MIB, PRELUDE

HELPERS = """
from gpuprobe import driver
from gpuprobe.testing import allocate
def fits(size):
    try:
        allocate(size).free()
    except gpuprobe.OutOfMemory:
        return False
    return True
def card():
    return gpuprobe.devices()[0]
"""


def value(code):
    """What a script shows. It is skipped if it cannot get a card."""
    command = [sys.executable, "-c", PRELUDE + HELPERS + textwrap.dedent(code)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=180)
    if "NoFreeGPU: could not get 1 idle GPU now" in result.stderr:
        pytest.skip("no card is idle")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_cuda_sees_what_was_selected_and_selecting_did_not_start_it():
    assert value("""
        lease = gpuprobe.select("all", free="1GiB")
        show([driver.cuda().started(), driver.cuda().uuids() == [device.uuid for device in lease.devices]])
    """) == [False, True]


def test_selecting_after_cuinit_is_too_late():
    assert value("""
        import ctypes
        ctypes.CDLL("libcuda.so.1").cuInit(0)
        before = dict(os.environ)
        try:
            gpuprobe.select(free=0)
        except gpuprobe.GPUProbeError as error:
            show([type(error).__name__, dict(os.environ) == before])
    """) == ["CudaStarted", True]


def test_a_hold_shows_in_nvml_and_footprint_but_not_in_added():
    during, after, added, footprint = value("""
        gpuprobe.select()
        allocate(0)
        before = card().used
        with gpuprobe.measure() as usage, gpuprobe.hold("2GiB"):
            during = card().used - before
        show([during, card().used - before, usage.added, usage.footprint])
    """)
    assert (during, after, added) == (2 * GIB, 0, 0)
    assert footprint > 2 * GIB


def test_leave_leaves_just_that_and_lending_gives_the_rest():
    assert value("""
        gpuprobe.select()
        with gpuprobe.hold(leave="1GiB") as hold:
            results = [fits("900MiB"), fits("1100MiB")]
            with hold.lend():
                results.append(fits("1100MiB"))
            show([*results, fits("1100MiB")])
    """) == [True, False, True, False]


def test_leaving_nothing_takes_all_that_the_driver_will_give():
    assert value("gpuprobe.select(); gpuprobe.hold(leave=0); show(card().free)") < 16 * MIB


def test_a_hold_can_keep_the_card_busy():
    loads = value("""
        gpuprobe.select()
        with gpuprobe.hold("1GiB", load=50):
            show([time.sleep(0.25) or card().load for _ in range(8)][2:])
    """)
    assert 30 < sum(loads) / len(loads) < 70


@pytest.mark.skipif(not find_spec("torch"), reason="needs torch")
def test_a_hold_takes_over_torchs_cache_and_survives_empty_cache():
    result = value("""
        gpuprobe.select()
        import torch
        if not torch.cuda.is_available():
            sys.exit(show(None))
        torch.empty(2**31, dtype=torch.uint8, device="cuda")
        with gpuprobe.hold(leave="1GiB"):
            cached = torch.cuda.memory_reserved()
            torch.cuda.empty_cache()
            try:
                torch.empty(1100 * 2**20, dtype=torch.uint8, device="cuda")
            except torch.cuda.OutOfMemoryError:
                show([cached, torch.empty(900 * 2**20, dtype=torch.uint8, device="cuda").numel()])
    """)
    if result is None:
        pytest.skip("torch has no CUDA")
    assert result == [0, 900 * MIB]
