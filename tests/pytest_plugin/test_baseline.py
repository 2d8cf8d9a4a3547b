"""`--gpu-baseline` and its update."""

import json

import pytest

from machines import GIB, MIB
from suites import outcomes

UPDATE = "--gpu-baseline=base.json", "--gpu-baseline-update"
MODEL = "Simulated GPU 24GiB"


def content(**sizes):
    tests = {f"test_it.py::{name}": {"added_bytes": size} for name, size in sizes.items()}
    return {"format": 1, "gpus": {MODEL: tests}}


USUAL = content(test_idle=0, test_large=GIB, test_small=20 * MIB)


@pytest.fixture
def file(suite):
    suite.copy("scaled_sizes.py")
    (suite.path / "base.json").write_text(json.dumps(USUAL))
    return suite.path / "base.json"


@pytest.mark.parametrize("options", [[], ["-n3"]])
def test_serial_and_parallel_runs_write_the_same_file(suite, file, options):
    file.unlink()
    suite.run(*UPDATE, *options).stdout.fnmatch_lines(["gpuprobe: updated 3 tests in the baseline*"])
    assert file.read_text() == json.dumps(USUAL, indent=2, sort_keys=True) + "\n"
    result = suite.run("--gpu-baseline=base.json")
    result.assert_outcomes(passed=3)
    result.stdout.no_fnmatch_line("*GPU checks*")


def test_a_test_that_doubled_fails_unless_it_is_tiny(suite, file, monkeypatch):
    monkeypatch.setenv("SCALE", "2")
    result = suite.report("--gpu-baseline=base.json")
    assert outcomes(result) == {"test_large": "failed", "test_small": "passed", "test_idle": "passed"}
    result.stdout.fnmatch_lines(["*over the 1.12 GiB that its baseline of 1.00 GiB allows*"])
    result = suite.report(
        "--gpu-baseline=base.json", "--gpu-baseline-percent=100%", "--gpu-baseline-slack=0B"
    )
    result.assert_outcomes(passed=3)


def test_a_new_test_and_another_model_are_no_regressions(suite, file, machine):
    suite.copy("new_large_test.py", "test_more.py")
    result = suite.run("--gpu-baseline=base.json")
    result.assert_outcomes(passed=4)
    result.stdout.fnmatch_lines(["1 test: new, so not in the baseline*", "  test_more.py::test_new"])
    machine.cards("1x80GiB")
    result = suite.run("--gpu-baseline=base.json")
    result.assert_outcomes(passed=4)
    result.stdout.fnmatch_lines([f"4 tests: *it has figures for {MODEL}, not for Simulated GPU 80GiB*"])


def test_a_partial_run_updates_only_its_tests_that_passed(suite, file, monkeypatch):
    monkeypatch.setenv("SCALE", "30")
    suite.run(*UPDATE, "-k", "small or large").assert_outcomes(passed=1, failed=1)
    assert json.loads(file.read_text()) == content(test_idle=0, test_large=GIB, test_small=600 * MIB)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_saved_again_on_windows_it_reads_the_same(suite, file, monkeypatch, encoding):
    monkeypatch.setenv("SCALE", "2")
    file.write_text(json.dumps(USUAL, indent="\t"), encoding=encoding, newline="\r\n")
    suite.run("--gpu-baseline=base.json").assert_outcomes(passed=2, failed=1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (json.dumps(USUAL)[:-20], "is damaged"),
        ('{"name": "some other file"}', "is damaged: it has no `format`"),
        (json.dumps(content(test_large="1GiB")), "'test_it.py::test_large' has no whole number"),
        ('{"format": 1, "gpus": {"a": {}, "a": {}}}', "'a' is in it twice"),
        ('{"format": 2}', "upgrade to a newer gpuprobe"),
    ],
    ids=["cut", "foreign", "size", "twice", "newer"],
)
def test_a_damaged_file_is_refused_and_kept(suite, file, text, message):
    file.write_text(text)
    result = suite.run(*UPDATE)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert message in result.stderr.str()
    assert file.read_text() == text


def test_a_file_damaged_during_the_run_is_kept(suite, file):
    suite.copy("damages_the_baseline.py")
    result = suite.run(*UPDATE)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert file.read_text() == "<<<<<<< HEAD"


@pytest.mark.parametrize("option", ["--setup-only", "--setup-plan", "--collect-only"])
def test_a_run_that_calls_no_test_updates_nothing(suite, file, option):
    assert suite.run(*UPDATE, option).ret == 0
    assert json.loads(file.read_text()) == USUAL


def test_a_baseline_leaves_out_torchs_first_use_and_catches_growth(suite, machine, monkeypatch):
    machine.real_torch()
    suite.copy("torch_growing.py")
    monkeypatch.setenv("BLOCK_MIB", "500")
    suite.run("--gpu-baseline=base.json", "--gpu-baseline-update").assert_outcomes(passed=2)
    (tests,) = json.loads((suite.path / "base.json").read_text())["gpus"].values()
    assert [test["added_bytes"] / MIB for test in tests.values()] == pytest.approx([500, 8], abs=2)
    monkeypatch.setenv("BLOCK_MIB", "1000")
    suite.run("--gpu-baseline=base.json").assert_outcomes(passed=1, failed=1)
