"""The plugin changes no verdict, whatever the suite or the driver does."""

import pytest

from suites import mib

ALL_ON = "--gpu-report", "--gpu-leaks=fail", "--gpu-limit=4GiB"


def test_unasked_it_prints_starts_and_imports_nothing(suite):
    suite.copy("finds_nothing_started.py")
    result = suite.run("-q")
    result.assert_outcomes(passed=1)
    assert "gpu" not in result.stdout.str().lower()


@pytest.mark.parametrize("options", [[], ["-n2"]])
def test_with_no_gpu_one_line_says_so(suite, machine, options):
    machine.real_bindings(init_error=9)
    suite.copy("passes_and_fails.py")
    result = suite.run("--gpu-report", "-q", *options)
    result.assert_outcomes(passed=1, failed=1)
    assert result.ret == pytest.ExitCode.TESTS_FAILED
    (line,) = [line for line in result.outlines + result.errlines if "gpu" in line.lower()]
    assert "no GPU figures" in line
    assert "Driver Not Loaded" in line


def test_a_check_that_cannot_measure_says_so(suite, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    suite.copy("idle_with_a_limit.py")
    result = suite.run("-n1")
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines(["1 test: the limit check could not measure: CUDA_VISIBLE_DEVICES=''*"])


def test_a_strict_suite_gets_the_same_verdicts(suite):
    suite.copy("strict_conftest.py", "conftest.py")
    suite.copy("hostile_to_tools.py")
    result = suite.report(*ALL_ON, "-W", "error", "--strict-markers", "--strict-config")
    result.assert_outcomes(passed=3)
    assert mib(result)["test_measured"] == 100


@pytest.mark.parametrize(
    ("quirk", "attribution"),
    [
        ({"host_pids": True}, "matched"),
        ({"hidden_neighbours": True}, "pid"),
        ({"no_process_memory": True}, "device"),
        ({"failing_list": True}, "device"),
        ({"no_v3": True, "bad_name": True, "no_power": True}, "pid"),
        ({"no_device_memory": True}, "pid"),
        ({"mig": 0}, "pid"),
        ({"lost": 1}, "pid"),
    ],
    ids=str,
)
def test_odd_drivers_give_right_and_labelled_figures(suite, machine, quirk, attribution):
    machine.real_bindings("2x24GiB", **quirk)
    machine.neighbour("2GiB")
    suite.copy("large_and_small.py")
    result = suite.report(*ALL_ON, "--gpu-select=off")
    result.assert_outcomes(passed=2)
    assert mib(result) == {"test_large": 1024, "test_small": 100}
    assert {test["attribution"] for test in result.tests.values()} == {attribution}


def test_an_idle_gpu_does_not_stand_in_for_one_with_unknown_load(suite, machine):
    machine.real_bindings("2x24GiB", mig=0)
    suite.copy("busy_on_mig.py")
    test = suite.report().tests["test_it"]
    assert test["load_percent"] is None
    assert test["load_reason"].startswith("the driver gives no load for this")


@pytest.mark.parametrize("fault", ["dying", "hanging", "sampler_killed"])
def test_a_fault_in_mid_run_makes_later_figures_unknown(suite, machine, monkeypatch, fault):
    machine.real_bindings()
    monkeypatch.setenv("FAULT", fault)
    suite.copy("fault_in_mid_run.py")
    result = suite.report(*ALL_ON)
    result.assert_outcomes(passed=3)
    assert (mib(result)["test_before"], mib(result)["test_after"]) == (100, None)
    result.stdout.fnmatch_lines(["* n/a: *", "*the leak check could not measure*"])


def test_allocators_are_measured_where_nvml_is_broken(suite, machine, monkeypatch):
    machine.real_torch(init_error=18)
    monkeypatch.setenv("NEEDED_MIB", "1024")
    suite.copy("torch_needs.py")
    tests = suite.report().tests.values()
    assert [(test["outcome"], test["added_bytes"], test["attribution"]) for test in tests] == [
        ("passed", 2**30, "allocator")
    ] * 2


def test_a_full_disk_costs_only_the_report(suite):
    suite.copy("fills_the_disk.py")
    result = suite.run("--gpu-report-recording=run.jsonl", "-q", "-p", "no:cacheprovider")
    result.assert_outcomes(passed=3)
    result.stdout.fnmatch_lines(["*100 MiB*test_before", "*n/a: the recording could not be written*"])


def test_an_interrupted_run_still_reports(suite):
    suite.copy("interrupted.py")
    result = suite.report(*ALL_ON)
    assert result.ret == pytest.ExitCode.INTERRUPTED
    assert result.tests["test_interrupts"]["outcome"] == "unfinished"
    result.stdout.fnmatch_lines(["*100 MiB*test_before"])


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--gpu-report-top=ten", "--gpu-report-top: 'ten' is not a whole number"),
        ("--gpu-select=0", "--gpu-select: '0' is not a number of GPUs"),
        ("--gpu-select-free=10", "--gpu-select-free: the size '10' has no unit"),
        ("--gpu-leaks=loud", "--gpu-leaks: 'loud' is not a choice"),
        ("--gpu-baseline-update", "needs a file to write"),
        ("--gpu-baseline=missing.json", "there is no baseline"),
        ("--gpu-report-json=test_it.py/report.json", "cannot write"),
        ("--gpu-report-recording=test_it.py", "is not a gpuprobe recording"),
        ("-ogpu_limit=1,5GiB", "gpu_limit: the comma"),
        ("-ogpu_report=maybe", "gpu_report: "),
    ],
)
def test_bad_settings_stop_the_run_before_it_starts(suite, option, message):
    suite.copy("tells_that_it_ran.py")
    result = suite.run(option)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert message in result.stderr.str()
    assert "Traceback" not in result.stderr.str()
    assert not (suite.path / "ran").exists()
