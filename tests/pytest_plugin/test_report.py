import os
import xml.etree.ElementTree as ET

import pytest

import gpuprobe
from machines import GIB, MIB
from suites import mib, outcomes

KNOWN = """
    CHILD = "import time, gpuprobe; block = gpuprobe.testing.allocate('300MiB'); time.sleep(0.5)"

    @pytest.fixture
    def batch():
        return allocate("200MiB")

    @pytest.fixture(scope="module")
    def model():
        return allocate("1GiB")

    def test_first(): use("2GiB")
    def test_small(): use("10MiB")
    def test_idle(): pass
    def test_fixture(batch): pass
    def test_model(model): use("100MiB")
    def test_model_again(model): use("50MiB")
    def test_child(): subprocess.run([sys.executable, "-c", CHILD], check=True)
    def test_last_card(): use("400MiB", device=len(gpuprobe.devices()) - 1)
"""
ANSWERS = {
    "test_first": 2048,
    "test_small": 10,
    "test_idle": 0,
    "test_fixture": 200,
    "test_model": 100,
    "test_model_again": 50,
    "test_child": 812,
    "test_last_card": 400,
}


@pytest.mark.parametrize(("cards", "options"), [("1x24GiB", []), ("2x24GiB", ["-n2"])])
def test_figures_are_each_tests_own(suite, machine, cards, options):
    machine.cards(cards)
    machine.neighbour("8GiB")
    suite.write(KNOWN)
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


def test_json_has_phases_and_cards(suite):
    suite.write("""
        @pytest.fixture
        def batch():
            with allocate("200MiB"):
                yield
            use("30MiB")

        def test_it(batch): use("100MiB")
    """)
    result = suite.report()
    (device,), test = result.json["devices"], result.tests["test_it"]
    assert (result.json["format"], result.json["simulated"], device["total_bytes"]) == (1, True, 24 * GIB)
    phases = {name: (each["added_bytes"], each["kept_bytes"]) for name, each in test["phases"].items()}
    assert phases == {"setup": (200 * MIB, 200 * MIB), "call": (100 * MIB, 0), "teardown": (0, -200 * MIB)}
    assert test["devices"][device["uuid"]]["peak_bytes"] == test["peak_bytes"] == 300 * MIB
    assert (test["footprint_bytes"], test["attribution"], test["shared"]) == (812 * MIB, "pid", False)


def test_a_pool_hides_no_reuse_and_the_users_peak_is_unchanged(suite, machine):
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
        ["*who held the card*", "  earlier tests: *test_forgetful 512 MiB"]
    )


def test_what_only_pytest_keeps_is_charged_to_nobody(suite):
    suite.write("""
        import logging, unittest

        def test_fails():
            block = allocate("1GiB")
            try:
                raise KeyError
            except KeyError as error:
                raise ValueError from error

        def test_next(): use("100MiB")

        @pytest.mark.xfail
        def test_xfails():
            block = allocate("500MiB")
            assert False

        def test_cycle():
            cycle = [allocate("300MiB")]
            cycle.append(cycle)

        def test_logs(): logging.warning("%s", allocate("40MiB"))

        class TestPlain:
            def test_attribute(self): self.block = allocate("60MiB")

        class TestCase(unittest.TestCase):
            def test_fails(self):
                block = allocate("70MiB")
                self.fail()
    """)
    result = suite.report()
    result.assert_outcomes(passed=4, failed=2, xfailed=1)
    assert list(mib(result).values()) == [1024, 100, 500, 300, 40, 60, 70]
    assert set(mib(result, "kept").values()) == {0}
    result.stdout.fnmatch_lines(["*KeyError*", "*ValueError*", "*1.00 GiB*test_fails (failed)"])


def test_a_parametrized_fixture_is_never_the_tests(suite):
    suite.write("""
        @pytest.fixture(scope="session")
        def base(): return allocate("100MiB")

        @pytest.fixture(scope="module", params=["1GiB", "2GiB"])
        def model(request):
            request.getfixturevalue("base")
            with allocate(request.param):
                yield
            use("4GiB")

        def test_it(model): use("10MiB")
    """)
    result = suite.report()
    assert list(mib(result).values()) == [10, 10]
    assert list(mib(result, "kept").values()) == [0, 0]
    assert {each["name"]: each["added_bytes"] for each in result.json["fixtures"]} == {
        "model": 4 * GIB,
        "base": 100 * MIB,
    }


def test_every_kind_of_test_gets_one_row(suite):
    suite.write('''
        def documented():
            """
            >>> use("20MiB")
            """

        @pytest.mark.flaky(reruns=2)
        def test_flaky():
            KEPT.append(1)
            use(f"{10 * len(KEPT)}MiB")
            assert len(KEPT) == 3

        @pytest.mark.skip
        def test_skipped(): pass

        def test_error(missing): pass

        import unittest
        class TestCase(unittest.TestCase):
            def test_subtests(self):
                for size in ("40MiB", "60MiB"):
                    with self.subTest(size):
                        use(size)
    ''')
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
    for package, size in (("first", "10MiB"), ("second", "20MiB")):
        (machine.folder / package).mkdir()
        (machine.folder / package / "__init__.py").touch()
        suite.write(f"def test_it(): use({size!r})", machine.folder / package / "test_same.py")
    monkeypatch.setenv("PYTHONPATH", str(machine.folder), prepend=os.pathsep)
    tests = suite.report("--pyargs", "first", "second", "--rootdir=.").json["tests"]
    assert {test["nodeid"]: test["added_bytes"] for test in tests} == {
        "first/test_same.py::test_it": 10 * MIB,
        "second/test_same.py::test_it": 20 * MIB,
    }


def test_a_crashed_workers_test_keeps_its_figures(suite):
    suite.write("""
        def test_crash():
            use("700MiB")
            os._exit(1)

        def test_after(): use("10MiB")
    """)
    result = suite.report("-n1")
    assert outcomes(result) == {"test_crash": "failed", "test_after": "passed"}
    assert mib(result) == {"test_crash": 700, "test_after": 10}


@pytest.mark.parametrize("options", [[], ["-n2"]])
def test_junit_has_each_property_once(suite, options):
    suite.write("""
        @pytest.mark.flaky(reruns=1)
        def test_it():
            use("100MiB")
            KEPT.append(1)
            assert len(KEPT) == 2
    """)
    suite.run("--gpu-report", "--junitxml=junit.xml", *options)
    case = list(ET.parse(suite.path / "junit.xml").iter("testcase"))[-1]
    pairs = [(each.get("name"), each.get("value")) for each in case.iter("property")]
    assert len(pairs) == len(dict(pairs))
    assert {("gpu_added_bytes", str(100 * MIB)), ("gpu_load_percent", "n/a")} <= set(pairs)


def test_the_recording_and_the_page_hold_all_workers(suite):
    suite.write("""
        def test_a():
            with gpuprobe.stage("load"): use("100MiB")
        def test_b(): assert False
    """)
    suite.run("-n2", "--gpu-report-recording=out/run.jsonl", "--gpu-report-html=out/run.html")
    recording = gpuprobe.read(suite.path / "out/run.jsonl")
    assert sorted(source.label for source in recording.sources) == ["gw0", "gw1"]
    assert recording.stages["load"].added == 100 * MIB
    assert recording.notes["test", "test_it.py::test_b"]["outcome"] == "failed"
    assert "<html" in (suite.path / "out/run.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("options", [[], ["--gpu-report"]])
def test_gpu_usage_follows_the_running_test(suite, options):
    suite.write("""
        @pytest.fixture
        def batch(): return allocate("200MiB")

        def test_it(batch, gpu_usage):
            assert gpu_usage.added == 200 * 2**20
            use("100MiB")
            assert (gpu_usage.added, gpu_usage.kept) == (300 * 2**20, 200 * 2**20)
    """)
    suite.run(*options).assert_outcomes(passed=1)


def test_gpu_usage_can_be_asked_for_late(suite):
    suite.write("""
        def test_it(request):
            usage = request.getfixturevalue("gpu_usage")
            use("100MiB")
            assert usage.added == 100 * 2**20
    """)
    suite.run().assert_outcomes(passed=1)


def test_top_limits_the_table_and_ids_stay_text(suite):
    suite.pytester.makeini("""
        [pytest]
        gpu_report = true
        gpu_report_top = 1
        disable_test_id_escaping_and_forfeit_all_rights_to_community_support = true
    """)
    suite.write("""
        @pytest.mark.parametrize("name", ["\\x1b[2J[red]中"])
        def test_large(name): use("20MiB")
        def test_small(): use("10MiB")
    """)
    result = suite.run()
    assert "test_large[\\x1b[2J[red]中]" in result.stdout.str()
    result.stdout.fnmatch_lines(["and 1 more test*"])
    suite.run("--gpu-report-top=0").stdout.fnmatch_lines(["*::test_small"])
