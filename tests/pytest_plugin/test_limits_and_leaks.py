"""`gpu_limit`, `--gpu-leaks`, and the second run that confirms them."""

import pytest

from suites import outcomes


@pytest.fixture
def no_remembered_context(monkeypatch, tmp_path):
    """On an `exclusive` GPU a context's size cannot be learnt, but an earlier test may have cached it."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.mark.parametrize("options", [[], ["-n2"], ["--reruns=1"]])
def test_a_limit_fails_only_the_test_over_it(suite, machine, options):
    machine.neighbour("8GiB")
    suite.copy("limits_with_fixtures.py")
    result = suite.run("-rf", *options)
    result.assert_outcomes(passed=2, failed=1)
    result.stdout.fnmatch_lines(
        [
            "GPU memory: the test added 1.17 GiB, over its limit of 1.00 GiB "
            "(1.17 GiB allocated directly from CUDA)*",
            "FAILED test_it.py::test_over*",
        ]
    )


def test_the_ini_limit_is_a_default(suite):
    suite.pytester.makeini("[pytest]\ngpu_limit = 100MiB")
    suite.copy("default_limit.py")
    result = suite.report()
    assert list(outcomes(result).values()) == ["failed", "passed", "error", "failed"]
    result.stdout.fnmatch_lines(["gpu_limit: 1.5 is not a size*", "*assert 1 == 2"])


@pytest.mark.parametrize("warm", [False, True])
def test_first_use_memory_is_neither_over_a_limit_nor_a_leak(suite, machine, monkeypatch, warm):
    machine.real_torch()
    monkeypatch.setenv("WARM", str(warm))
    suite.copy("torch_first_product.py")
    result = suite.report("--gpu-leaks=fail")
    assert outcomes(result) == {
        "test_warm_up": "passed",
        "test_product": "passed",
        "test_keeps_too_much": "failed",
        "test_over": "failed",
        "test_leaks": "failed",
        "test_next": "passed",
    }
    # Kernels that are loaded along with the context are part of it, so they need no second run.
    assert suite.log() == (["ran", "ran"] if warm else ["ran"])
    result.stdout.fnmatch_lines(
        ["*added 32 MiB, over its limit of 20 MiB (32 MiB allocated through a framework)*"]
    )


@pytest.mark.usefixtures("no_remembered_context")
@pytest.mark.parametrize("context_size_is_unknown", [False, True])
def test_memory_made_with_the_context_does_not_hide_in_it(suite, machine, context_size_is_unknown):
    machine.real_bindings(exclusive=context_size_is_unknown)
    suite.copy("block_with_the_context.py")
    result = suite.run("--gpu-leaks=warn")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*added 200 MiB, over its limit*", "*GPU leak: 200 MiB*"])


@pytest.mark.parametrize("options", [[], ["-n1", "--reruns=1"]])
def test_only_leaks_fail(suite, options):
    suite.copy("leaks_and_lookalikes.py")
    result = suite.report("--gpu-leaks=fail", *options)
    failed = [name for name, outcome in outcomes(result).items() if outcome != "passed"]
    assert failed == ["test_leaks", "test_fails", "test_child"]
    assert [name for name, test in result.tests.items() if test["findings"]] == ["test_leaks", "test_child"]
    assert suite.log() == ["next", "child", "model"]
    result.stdout.fnmatch_lines(
        [
            "*GPU checks (simulated)*",
            "*test_child: GPU leak: 512 MiB * (512 MiB in child processes); left alive on the GPU: python*",
            "*test_leaks: GPU leak: 64 MiB * (64 MiB allocated directly from CUDA)",
        ]
    )


def test_warn_keeps_every_verdict(suite):
    suite.copy("leaks_and_lookalikes.py")
    result = suite.run("--gpu-leaks=warn")
    result.assert_outcomes(passed=6, failed=1)
    result.stdout.fnmatch_lines(["*test_child: GPU leak*", "*test_leaks: GPU leak: 64 MiB*"])


def test_a_second_run_that_fails_leaves_the_outcome_and_says_unconfirmed(suite):
    suite.copy("fails_the_second_time.py")
    result = suite.run("--gpu-leaks=fail", "-v", "--junitxml=junit.xml", "-ojunit_family=legacy")
    assert result.ret == 0
    assert result.stdout.str().count("; unconfirmed") == 2
    assert result.stdout.str().count("test_once_only PASSED") == 1
    assert (suite.path / "junit.xml").read_text().count('name="run"') == 1


def test_a_second_run_hides_no_failure_of_a_wider_teardown(suite):
    suite.copy("leak_and_failing_teardown.py")
    result = suite.run("--gpu-leaks=warn")
    result.assert_outcomes(passed=1, errors=1)
    result.stdout.fnmatch_lines(["*OSError: cannot stop", "*GPU leak: 64 MiB*from CUDA)"])


def test_a_doctest_can_run_again(suite):
    suite.copy("leaking_doctest.py")
    result = suite.run("--doctest-modules", "--gpu-leaks=fail")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*GPU leak: 64 MiB*from CUDA)"])


def test_running_out_of_memory_is_explained(suite, machine):
    neighbour = machine.neighbour("8GiB")
    suite.copy("starved.py")
    result = suite.run("--gpu-report")
    result.stdout.fnmatch_lines(
        [
            "*Who held the GPU's memory (simulated)*",
            "GPU 0, *: 8.00 GiB free of 24.00 GiB",
            "  this test: *1.00 GiB (1.00 GiB allocated directly from CUDA)*",
            "  wider fixtures: *model 2.00 GiB",
            "  earlier tests: *test_it.py::test_forgetful 4.00 GiB",
            f"  neighbours: *(pid {neighbour.pid}) 8.50 GiB",
        ]
    )
    assert result.stdout.str().count("Who held the GPU's memory") == 1


def test_another_checks_second_run_does_not_excuse_a_limit(suite):
    suite.copy("cache_over_the_limit.py")
    result = suite.run("--gpu-leaks=warn", "-v")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["1 test: ran a second time*", "  test_it.py::test_it"])


def test_a_leak_does_not_hide_behind_a_freed_leftover(suite):
    suite.copy("leak_behind_a_leftover.py")
    assert outcomes(suite.report("--gpu-leaks=fail")) == {"test_leaves": "passed", "test_leaks": "failed"}


@pytest.mark.usefixtures("no_remembered_context")
def test_a_test_can_refuse_a_second_run_and_nothing_passes_in_silence(suite, machine):
    machine.real_bindings(exclusive=True)
    suite.copy("run_once.py")
    result = suite.run("--gpu-leaks=fail", "--strict-markers")
    result.assert_outcomes(passed=2)
    assert suite.log() == ["first", "second"]
    result.stdout.fnmatch_lines(
        [
            "*test_leaks: GPU leak: 64 MiB*unconfirmed, since the test is marked gpu_run_once",
            "1 test: the limit check could not measure*",
        ]
    )


@pytest.mark.parametrize(("failure", "seen"), [("assertion", "1"), ("limit", "0")])
def test_stopping_at_the_first_failure_still_reports_a_wider_teardown(suite, monkeypatch, failure, seen):
    monkeypatch.setenv("FAILURE", failure)
    suite.copy("stops_at_first_failure.py")
    suite.run("-x", "--gpu-limit=1GiB").assert_outcomes(failed=1, errors=1)
    assert suite.log() == [seen]


def test_xfail_excuses_a_limit(suite):
    suite.copy("xfail_and_limits.py")
    assert list(outcomes(suite.report("--gpu-limit=1GiB")).values()) == [
        "xfailed",
        "xfailed",
        "failed",
        "failed",
    ]
