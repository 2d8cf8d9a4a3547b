"""`--gpu-schedule`."""

import random
import subprocess
import sys

import pytest

from pytest_gpuprobe.scheduling.planning import plan

RETRIED = "ran again alone"


def test_a_crowded_suite_passes_at_once_and_then_without_retries(suite):
    suite.copy("crowded.py")
    suite.run("--gpu-schedule", "-n4").assert_outcomes(passed=24)
    result = suite.run("--gpu-schedule", "-n4")
    result.assert_outcomes(passed=24)
    assert RETRIED not in result.stdout.str()


def test_a_baseline_stands_in_for_the_last_run(suite):
    suite.copy("crowded.py")
    options = "--gpu-baseline=base.json", "-p", "no:cacheprovider"
    suite.run(*options, "--gpu-baseline-update")
    result = suite.run(*options, "--gpu-schedule", "-n4")
    result.assert_outcomes(passed=24)
    assert RETRIED not in result.stdout.str()


@pytest.mark.parametrize("options", [[], ["--reruns=1", "--only-rerun=AssertionError"]])
def test_a_crowded_out_test_runs_again_alone(suite, options):
    suite.copy("collision.py")
    result = suite.run("--gpu-schedule", "-n2", "-k", "in_the_call", *options)
    result.assert_outcomes(passed=2)
    result.stdout.fnmatch_lines([f"1 test: ran out of GPU memory beside other workers, and {RETRIED}"])


def test_without_scheduling_the_failure_names_the_other_worker(suite):
    suite.copy("collision.py")
    result = suite.run("--gpu-report", "-n2", "-k", "in_the_call")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["  all others: *up to 16.50 GiB during the test"])


def test_a_crowded_out_module_fixture_is_set_up_again(suite):
    suite.copy("collision.py")
    suite.run("--gpu-schedule", "-n2", "-k", "in_a_fixture").assert_outcomes(passed=2)


def test_other_failures_are_never_retried_and_what_cannot_fit_fails(suite):
    suite.copy("wrong_or_too_large.py")
    for _ in range(2):
        result = suite.run("--gpu-schedule", "-n2")
        result.assert_outcomes(passed=1, failed=2)
        result.stdout.fnmatch_lines(["*OutOfMemory: cannot allocate 30.00 GiB*"])
        assert suite.log() == ["wrong"]


def test_workers_give_their_caches_back(suite, machine):
    machine.real_torch("1x24GiB")
    suite.copy("torch_fills_its_cache.py")
    suite.run("--gpu-schedule", "-n3").assert_outcomes(passed=6)


def test_torch_tests_that_cannot_share_the_gpu_all_pass(suite, machine, monkeypatch):
    machine.real_torch()
    monkeypatch.setenv("FREE_MIB", str(machine.value("free_memory.py::mib")))
    suite.copy("torch_large_and_small.py")
    suite.run("--gpu-schedule", "-n3").assert_outcomes(passed=8)
    result = suite.run("--gpu-schedule", "-n3")
    result.assert_outcomes(passed=8)
    result.stdout.no_fnmatch_line("*ran again alone*")


def test_fixtures_that_fill_the_gpu_cause_no_deadlock_and_once_known_no_failure(suite):
    suite.copy("large_module_fixture.py")
    result = suite.run("--gpu-schedule", "-n2", "-p", "no:cacheprovider")
    assert sum(result.parseoutcomes().values()) == 8
    if result.ret:
        result.stdout.fnmatch_lines(["  other workers: *8.50 GiB"])
    suite.run("--gpu-schedule").assert_outcomes(passed=8)
    suite.run("--gpu-schedule", "-n3").assert_outcomes(passed=8)


def test_a_killed_workers_claim_and_tests_pass_on(suite, monkeypatch):
    suite.copy("large_tests_that_die.py")
    suite.run("--gpu-schedule").assert_outcomes(passed=12)
    monkeypatch.setenv("DIE", "0 7 11")
    suite.run("--gpu-schedule", "-n2").assert_outcomes(passed=9, failed=3)


def test_two_runs_at_once_both_pass(suite, monkeypatch):
    monkeypatch.setenv("LARGEST_MIB", "18000")
    monkeypatch.setenv("TEST_SECONDS", "0.03")
    suite.copy("crowded.py")
    command = [sys.executable, "-m", "pytest", "--gpu-schedule", "-n2", "-p", "no:cacheprovider"]
    runs = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(2)]
    assert [run.wait(240) for run in runs] == [0, 0]


def test_long_tests_start_early(suite):
    suite.copy("last_test_is_long.py")
    suite.run("--gpu-schedule")
    suite.run("--gpu-schedule", "-n2").assert_outcomes(passed=20)
    firsts = dict(line.split() for line in reversed(suite.log()))
    assert "19" in firsts.values()


def test_auto_leaves_room_for_the_workers_contexts(suite, machine, monkeypatch):
    machine.cards("1x8GiB")
    monkeypatch.setenv("PYTEST_XDIST_AUTO_NUM_WORKERS", "16")
    suite.copy("nearly_fills_8_gib.py")
    suite.run("--gpu-schedule", "-nauto").stdout.fnmatch_lines(["2 workers *"])
    suite.run("--gpu-schedule", "-nauto").stdout.fnmatch_lines(["3 workers *"])


@pytest.mark.parametrize("seed", range(30))
def test_a_plan_has_every_test_once_and_balances_what_fits(seed):
    draw = random.Random(seed)
    count, workers = draw.randrange(200), draw.randint(1, 16)
    seconds = [draw.lognormvariate(0, 2) for _ in range(count)]
    sizes = [draw.choice([0, draw.randrange(100), draw.randrange(2000)]) for _ in range(count)]
    for room in (1000, 10**9):
        lanes = plan(seconds, sizes, workers, room)
        assert (len(lanes), sorted(test for lane in lanes for test in lane)) == (workers, list(range(count)))
    longest = max(sum(seconds[test] for test in lane) for lane in lanes)
    assert longest <= 4 / 3 * max([sum(seconds) / workers, *seconds]) + sum(seconds) / workers / 3
