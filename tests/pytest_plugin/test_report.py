"""`--gpu-report`: whose figures are whose, and every output."""

import os
import xml.etree.ElementTree as ET

import pytest

import gpuprobe
from machines import GIB, MIB
from suites import mib, outcomes

ANSWERS = {
    "test_first": 2048,
    "test_small": 10,
    "test_idle": 0,
    "test_fixture": 200,
    "test_model": 100,
    "test_model_again": 50,
    "test_child": 812,
    "test_last_gpu": 400,
}


@pytest.mark.parametrize(("gpus", "options"), [("1x24GiB", []), ("2x24GiB", ["-n2"])])
def test_figures_are_each_tests_own(suite, machine, gpus, options):
    machine.cards(gpus)
    machine.neighbour("8GiB")
    suite.copy("known_sizes.py")
    result = suite.report("--gpu-select=off", *options)
    assert mib(result) == ANSWERS
    assert set(mib(result, "kept").values()) == {0}
    (model,) = result.json["fixtures"]
    assert (model["name"], model["scope"]) == ("model", "module")
    assert (model["added_bytes"], model["kept_bytes"]) == (GIB, 0)
    assert {test["worker"] for test in result.tests.values()} == ({"gw0", "gw1"} if options else {None})
    result.stdout.fnmatch_lines(
        [
            "*GPU memory by test (simulated)*",
            "*2.00 GiB*test_it.py::test_first",
            "*812 MiB*test_it.py::test_child",
            "*1.00 GiB*model (module)",
            "1 of 8 tests never used the GPU. Neighbours held up to 8.50 GiB.",
        ]
    )


def test_json_has_phases_and_gpus(suite):
    suite.copy("three_phases.py")
    result = suite.report()
    (device,), test = result.json["devices"], result.tests["test_it"]
    assert (result.json["format"], result.json["simulated"], device["total_bytes"]) == (1, True, 24 * GIB)
    phases = {name: (each["added_bytes"], each["kept_bytes"]) for name, each in test["phases"].items()}
    assert phases == {"setup": (200 * MIB, 200 * MIB), "call": (100 * MIB, 0), "teardown": (0, -200 * MIB)}
    assert test["devices"][device["uuid"]]["peak_bytes"] == test["peak_bytes"] == 300 * MIB
    assert (test["footprint_bytes"], test["attribution"], test["shared"]) == (812 * MIB, "pid", False)


def test_an_allocator_hides_no_reuse_and_the_users_peak_is_unchanged(suite, machine):
    machine.real_torch()
    suite.copy("torch_reuse.py")
    result = suite.report()
    result.assert_outcomes(passed=5, failed=1)
    assert outcomes(result)["test_fails"] == "failed"
    expected = {
        "test_large": 2048,
        "test_small": 10,
        "test_users_peak": 0,
        "test_large_again": 2048,
        "test_fails": 500,
        "test_idle": 0,
    }
    assert mib(result) == pytest.approx(expected, abs=2 if machine.on_real_gpu else 0)
    assert result.tests["test_small"]["exact"]


def test_torch_running_out_of_memory_is_explained(suite, machine):
    machine.real_torch()
    suite.copy("torch_starved.py")
    suite.run("--gpu-report").stdout.fnmatch_lines(
        ["*Who held the GPU's memory*", "  earlier tests: *test_forgetful 512 MiB"]
    )


def test_what_only_pytest_keeps_is_charged_to_nobody(suite):
    suite.copy("kept_only_by_pytest.py")
    result = suite.report()
    result.assert_outcomes(passed=4, failed=2, xfailed=1)
    assert list(mib(result).values()) == [1024, 100, 500, 300, 40, 60, 70]
    assert set(mib(result, "kept").values()) == {0}
    result.stdout.fnmatch_lines(["*KeyError*", "*ValueError*", "*1.00 GiB*test_fails (failed)"])


def test_a_parametrized_fixture_is_never_the_tests(suite):
    suite.copy("parametrized_fixture.py")
    result = suite.report()
    assert list(mib(result).values()) == [10, 10]
    assert list(mib(result, "kept").values()) == [0, 0]
    assert {each["name"]: each["added_bytes"] for each in result.json["fixtures"]} == {
        "model": 4 * GIB,
        "base": 100 * MIB,
    }


def test_every_kind_of_test_gets_one_row(suite):
    suite.copy("every_kind_of_test.py")
    result = suite.report("--doctest-modules", "-p", "no:cacheprovider", "--strict-markers")
    assert len(result.json["tests"]) == 5
    assert {name: (outcomes(result)[name], size) for name, size in mib(result).items()} == {
        "test_it.documented": ("passed", 20),
        "test_flaky": ("passed", 30),
        "test_skipped": ("skipped", 0),
        "test_error": ("error", 0),
        "TestCase::test_subtests": ("passed", 60),
    }


def test_pyargs_tells_like_named_tests_apart(suite, machine, monkeypatch):
    for package in ("first", "second"):
        (machine.folder / package).mkdir()
        (machine.folder / package / "__init__.py").touch()
        suite.copy("size_by_package.py", machine.folder / package / "test_same.py")
    monkeypatch.setenv("PYTHONPATH", str(machine.folder), prepend=os.pathsep)
    tests = suite.report("--pyargs", "first", "second", "--rootdir=.").json["tests"]
    assert {test["nodeid"]: test["added_bytes"] for test in tests} == {
        "first/test_same.py::test_it": 10 * MIB,
        "second/test_same.py::test_it": 20 * MIB,
    }


def test_a_crashed_workers_test_keeps_its_figures(suite):
    suite.copy("crashes_its_worker.py")
    result = suite.report("-n1")
    assert outcomes(result) == {"test_crash": "failed", "test_after": "passed"}
    assert mib(result) == {"test_crash": 700, "test_after": 10}


@pytest.mark.parametrize("options", [[], ["-n2"]])
def test_junit_has_each_property_once(suite, options):
    suite.copy("passes_on_rerun.py")
    suite.run("--gpu-report", "--junitxml=junit.xml", *options)
    case = list(ET.parse(suite.path / "junit.xml").iter("testcase"))[-1]
    pairs = [(each.get("name"), each.get("value")) for each in case.iter("property")]
    assert len(pairs) == len(dict(pairs))
    assert {("gpu_added_bytes", str(100 * MIB)), ("gpu_load_percent", "n/a")} <= set(pairs)


def test_the_recording_and_the_page_hold_all_workers(suite):
    suite.copy("stage_and_failure.py")
    suite.run("-n2", "--gpu-report-recording=out/run.jsonl", "--gpu-report-html=out/run.html")
    recording = gpuprobe.read(suite.path / "out/run.jsonl")
    assert sorted(source.label for source in recording.sources) == ["gw0", "gw1"]
    assert recording.stages["load"].added == 100 * MIB
    assert recording.notes["test", "test_it.py::test_b"].outcome == "failed"
    assert "<html" in (suite.path / "out/run.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("options", [[], ["--gpu-report"]])
def test_gpu_usage_follows_the_running_test(suite, options):
    suite.copy("reads_gpu_usage.py")
    suite.run(*options).assert_outcomes(passed=1)


def test_gpu_usage_can_be_asked_for_late(suite):
    suite.copy("asks_late_for_gpu_usage.py")
    suite.run().assert_outcomes(passed=1)


def test_top_limits_the_table_and_ids_stay_text(suite):
    suite.pytester.makeini("""
        [pytest]
        gpu_report = true
        gpu_report_top = 1
        disable_test_id_escaping_and_forfeit_all_rights_to_community_support = true
    """)
    suite.copy("control_characters_in_id.py")
    result = suite.run()
    assert "test_large[\\x1b[2J[red]中]" in result.stdout.str()
    result.stdout.fnmatch_lines(["and 1 more test*"])
    suite.run("--gpu-report-top=0").stdout.fnmatch_lines(["*::test_small"])
