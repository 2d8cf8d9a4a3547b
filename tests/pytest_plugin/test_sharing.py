"""Selection, `gpu_hold` and `gpu_needs`."""

import subprocess
import sys
from collections import Counter

import pytest

from suites import mib, outcomes


def views(suite):
    """How many workers saw each order of GPUs."""
    return Counter(line.split()[1] for line in set(suite.log()))


def test_workers_are_spread_over_the_leased_gpus(suite, machine):
    machine.cards("4x24GiB")
    machine.neighbour("1GiB", device=0)
    machine.neighbour("1GiB", device=2)
    suite.copy("starts_cuda_conftest.py", "conftest.py")
    suite.copy("logs_visible_gpus.py")
    result = suite.run("--gpu-select=2", "-n4")
    result.stdout.fnmatch_lines(["gpuprobe: leased GPU 1 *, GPU 3 * (simulated)"])
    assert views(suite) == {"1,3": 2, "3,1": 2}


def test_selection_stays_inside_the_inherited_gpus(suite, machine, monkeypatch):
    machine.cards("4x24GiB")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,3")
    suite.copy("logs_visible_gpus.py")
    suite.run("--gpu-select=all", "-n2")
    assert views(suite) == {"2,3": 1, "3,2": 1}


def test_a_crashed_workers_replacement_takes_over_its_gpu(suite, machine):
    machine.cards("2x24GiB")
    suite.copy("second_worker_crashes.py")
    suite.run("--gpu-select=2", "-n2").assert_outcomes(passed=11, failed=1)
    assert set(suite.log()) == {"gw0 0,1", "gw1 1,0", "gw2 1,0"}


@pytest.mark.parametrize(
    ("options", "first", "header"),
    [([], "1", True), (["-n2"], "1", True), (["--gpu-select=off"], "0", False)],
)
def test_a_plain_report_steps_around_a_busy_gpu(suite, machine, options, first, header):
    machine.cards("4x24GiB")
    machine.neighbour("1GiB")
    suite.copy("logs_visible_gpus.py")
    result = suite.run("--gpu-report", *options)
    (order,) = views(suite)
    assert (order[0], sorted(order.split(","))) == (first, list("0123"))
    assert ("GPU 1 (Simulated GPU 24GiB) goes first, since GPU 0 is in use" in result.stdout.str()) == header


def test_with_no_gpu_to_be_had_the_run_fails_or_waits(suite, machine):
    neighbour = machine.neighbour("8GiB")
    suite.copy("tells_that_it_ran.py")
    result = suite.run("--gpu-select=1")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines([f"*GPU 0 is in use by *{neighbour.pid}*--gpu-select-wait*"])
    suite.run("--gpu-select-free=10GiB").assert_outcomes(passed=1)
    command = [sys.executable, "-m", "pytest", "--gpu-select=1", "--gpu-select-wait=2m"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as waiting:
        assert "waiting for" in waiting.stderr.readline()
        neighbour.kill()
        assert waiting.wait(120) == 0


def test_holds_show_in_the_footprint_and_end_with_their_test(suite):
    suite.copy("holds.py")
    result = suite.report()
    assert outcomes(result) == {"test_size": "passed", "test_leave": "failed", "test_after": "passed"}
    assert mib(result) == {"test_size": 10, "test_leave": 900, "test_after": 0}
    assert mib(result, "footprint")["test_size"] == 8192 + 512


def test_under_xdist_a_hold_has_the_gpu_to_itself(suite):
    suite.copy("holds_among_other_tests.py")
    suite.copy("shuffling_conftest.py", "conftest.py")
    suite.run("-n3").assert_outcomes(passed=21)


def test_without_a_gpu_tests_that_need_one_are_skipped(suite, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    suite.copy("needs_a_gpu.py")
    suite.run().assert_outcomes(skipped=2)


def test_needs_skip_what_can_never_be_and_name_who_is_in_the_way(suite, machine):
    neighbour = machine.neighbour("16GiB")
    suite.copy("needs_of_every_kind.py")
    result = suite.report("-ogpu_needs_wait=0.2s")
    assert list(outcomes(result).values()) == ["passed", "skipped", "skipped", *["error"] * 3, "skipped"]
    result.stdout.fnmatch_lines(
        [f"gpu_needs: *12.00 GiB*{neighbour.pid}*", f"gpu_needs: *{neighbour.pid}*", "gpu_needs: it takes*"]
    )


def test_needs_count_the_process_s_own_cache_as_available(suite, machine, monkeypatch):
    machine.real_torch("1x24GiB")
    monkeypatch.setenv("NEEDED_MIB", str(20 * 1024))
    suite.copy("torch_needs.py")
    suite.run("-ogpu_needs_wait=0").assert_outcomes(passed=2)


def test_needs_inside_a_lease_neither_wait_for_it_nor_over_admit(suite, machine):
    machine.cards("2x24GiB")
    suite.copy("needs_ten_gib.py")
    command = "-m", "gpuprobe", "run", "--select", "2", "--", sys.executable, "-m", "pytest", "-n4"
    result = suite.pytester.run(sys.executable, *command, "-ogpu_needs_wait=0.1s", timeout=240)
    result.assert_outcomes(passed=8)


def test_an_unusable_lease_folder_stops_no_test(suite, machine, monkeypatch):
    machine.cards("2x24GiB")
    monkeypatch.setenv("GPUPROBE_LEASE_DIR", "/proc/no/such/folder")
    suite.copy("needs_one_gib.py")
    assert mib(suite.report("--gpu-schedule", "-n2")) == {"test_it": 100}


def test_needs_include_the_tests_own_wider_fixtures(suite):
    suite.copy("needs_with_a_fixture.py")
    suite.run("--gpu-needs-wait=0").assert_outcomes(passed=2)
