"""The plugin changes no verdict, whatever the suite or the driver does."""

import pytest

from suites import mib

ALL_ON = "--gpu-report", "--gpu-leaks=fail", "--gpu-limit=4GiB"


def test_unasked_it_prints_starts_and_imports_nothing(suite):
    (suite.path / "test_it.py").write_text("""
import os, sys
def test_it():
    assert not {"pynvml", "torch", "rich", "psutil", "gpuprobe"} & set(sys.modules)
    assert not open(f"/proc/self/task/{os.getpid()}/children").read()
""")
    result = suite.run("-q")
    result.assert_outcomes(passed=1)
    assert "gpu" not in result.stdout.str().lower()


@pytest.mark.parametrize("options", [[], ["-n2"]])
def test_with_no_gpu_one_line_says_so(suite, machine, options):
    machine.real_bindings(init_error=9)
    suite.write("""
        def test_passes(caplog): assert not caplog.get_records("setup")
        def test_fails(): assert False
    """)
    result = suite.run("--gpu-report", "-q", *options)
    result.assert_outcomes(passed=1, failed=1)
    assert result.ret == pytest.ExitCode.TESTS_FAILED
    (line,) = [line for line in result.outlines + result.errlines if "gpu" in line.lower()]
    assert "no GPU figures" in line
    assert "Driver Not Loaded" in line


def test_a_check_that_cannot_measure_says_so(suite, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    suite.write("""
        @pytest.mark.gpu_limit("1GiB")
        def test_it(): pass
    """)
    result = suite.run("-n1")
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines(["1 test: the limit check could not measure: CUDA_VISIBLE_DEVICES=''*"])


def test_a_strict_suite_gets_the_same_verdicts(suite):
    suite.pytester.makeconftest("""
        import os, random, threading, pytest

        def state():
            names = {name: value for name, value in os.environ.items() if name != "PYTEST_CURRENT_TEST"}
            return names, threading.active_count(), random.getstate(), len(os.listdir("/proc/self/fd"))

        @pytest.fixture(autouse=True)
        def unchanged(request):
            before = state()
            yield
            assert request.node.rep_call
            assert state() == before

        @pytest.hookimpl(wrapper=True, tryfirst=True)
        def pytest_runtest_makereport(item, call):
            report = yield
            setattr(item, "rep_" + call.when, report)
            assert None not in item.funcargs.values() or "unchanged" in item.funcargs
            return report
    """)
    suite.write("""
        import signal
        from unittest import mock

        def test_kills_its_group():
            signal.signal(signal.SIGUSR1, lambda *_: None)
            os.setpgid(0, 0)
            os.killpg(0, signal.SIGUSR1)

        def test_mocks(monkeypatch, tmp_path):
            monkeypatch.chdir(tmp_path)
            monkeypatch.setattr(time, "monotonic", lambda: 0.0)
            monkeypatch.setattr(subprocess, "Popen", None)

        def test_measured(): use("100MiB")
    """)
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
    suite.write("""
        def test_large(): use("1GiB")
        def test_small(): use("100MiB")
    """)
    result = suite.report(*ALL_ON, "--gpu-select=off")
    result.assert_outcomes(passed=2)
    assert mib(result) == {"test_large": 1024, "test_small": 100}
    assert {test["attribution"] for test in result.tests.values()} == {attribution}


def test_an_idle_card_does_not_stand_in_for_one_with_unknown_load(suite, machine):
    machine.real_bindings("2x24GiB", mig=0)
    suite.write("""
        def test_it():
            use("10MiB", device=0)
            use("10MiB", device=1)
            busy(1, device=[uuid[:3] for uuid in gpuprobe.driver.cuda().uuids()].index("MIG"))
    """)
    test = suite.report().tests["test_it"]
    assert (test["load_percent"], test["load_reason"]) == (None, "the driver gives no load for this card")


@pytest.mark.parametrize(
    "fault",
    [
        "stand_in_driver.switch(dying=True)",
        "stand_in_driver.switch(hanging=True)",
        "[child.kill() for child in psutil.Process().children()]; stand_in_driver.switch(init_error=9)",
    ],
)
def test_a_fault_in_mid_run_makes_later_figures_unknown(suite, machine, fault):
    machine.real_bindings()
    suite.write(f"""
        import stand_in_driver, psutil

        def test_before(): use("100MiB")
        def test_fault(): {fault}
        def test_after(): use("200MiB")
    """)
    result = suite.report(*ALL_ON)
    result.assert_outcomes(passed=3)
    assert (mib(result)["test_before"], mib(result)["test_after"]) == (100, None)
    result.stdout.fnmatch_lines(["* n/a: *", "*the leak check could not measure*"])


def test_pools_are_measured_where_nvml_is_broken(suite, machine, monkeypatch):
    machine.real_torch(init_error=18)
    monkeypatch.setenv("NEEDED_MIB", "1024")
    suite.copy("torch_needs.py")
    tests = suite.report().tests.values()
    assert [(test["outcome"], test["added_bytes"], test["attribution"]) for test in tests] == [
        ("passed", 2**30, "allocator")
    ] * 2


def test_a_full_disk_costs_only_the_report(suite):
    suite.write("""
        import resource, signal

        def test_before(): use("100MiB")
        def test_fills_the_disk():
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_FSIZE, (os.path.getsize("run.jsonl") + 50, -1))
        def test_after(): use("200MiB")
    """)
    result = suite.run("--gpu-report-recording=run.jsonl", "-q", "-p", "no:cacheprovider")
    result.assert_outcomes(passed=3)
    result.stdout.fnmatch_lines(["*100 MiB*test_before", "*n/a: the recording could not be written*"])


def test_an_interrupted_run_still_reports(suite):
    suite.write("""
        def test_before(): use("100MiB")
        def test_interrupts(): raise KeyboardInterrupt
    """)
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
    suite.write("def test_it(): tell('ran')")
    result = suite.run(option)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert message in result.stderr.str()
    assert "Traceback" not in result.stderr.str()
    assert not (suite.path / "ran").exists()
