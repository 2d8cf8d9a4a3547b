import pytest

from suites import outcomes


@pytest.mark.parametrize("options", [[], ["-n2"], ["--reruns=1"]])
def test_a_limit_fails_only_the_test_over_it(suite, machine, options):
    machine.neighbour("8GiB")
    suite.write("""
        @pytest.fixture(scope="module")
        def model(): return allocate("4GiB")

        @pytest.fixture
        def batch():
            with allocate("600MiB"):
                yield
            use("2GiB")

        @pytest.mark.gpu_limit("1GiB")
        def test_over(batch): use("600MiB")

        @pytest.mark.gpu_limit("1 gib")
        def test_under(model, batch): use("424MiB")

        def test_unmarked(): use("2GiB")
    """)
    result = suite.run("-rf", *options)
    result.assert_outcomes(passed=2, failed=1)
    result.stdout.fnmatch_lines(
        [
            "GPU memory: the test added 1.17 GiB, over its limit of 1.00 GiB (1.17 GiB outside any pool)*",
            "FAILED test_it.py::test_over*",
        ]
    )


def test_the_ini_limit_is_a_default(suite):
    suite.pytester.makeini("[pytest]\ngpu_limit = 100MiB")
    suite.write("""
        def test_default(): use("200MiB")

        @pytest.mark.gpu_limit(None)
        def test_lifted(): use("200MiB")

        @pytest.mark.gpu_limit(1.5)
        def test_bad(): pass

        def test_own_failure():
            use("200MiB")
            assert 1 == 2
    """)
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
    assert suite.log() == ["ran", "ran"]
    result.stdout.fnmatch_lines(["*added 32 MiB, over its limit of 20 MiB (32 MiB in a framework's pool)*"])


def test_memory_made_with_the_context_does_not_hide_in_it(suite):
    suite.write("""
        @pytest.mark.gpu_limit("100MiB")
        def test_it():
            cuda = gpuprobe.driver.cuda()
            cuda.retain(0)
            cuda.allocate(0, 200 * 2**20)
    """)
    result = suite.run("--gpu-leaks=warn")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*added 200 MiB, over its limit*", "*GPU leak: 200 MiB*"])


LEAKS = """
    import functools

    CHILD = "import sys, gpuprobe; gpuprobe.testing.allocate(0); print(flush=True); sys.stdin.read()"

    @functools.cache
    def table(): return allocate("300MiB")

    @pytest.fixture(scope="module")
    def model():
        log("model")
        return {"weights": allocate("1GiB")}

    def test_leaks(): KEPT.append(allocate("64MiB"))
    def test_next(): log("next"); use("100MiB")
    def test_cache(): table()
    def test_hold(gpu_hold): gpu_hold("1GiB")
    def test_fails():
        block = allocate("100MiB")
        assert False
    def test_child():
        log("child")
        KEPT.append(subprocess.Popen([sys.executable, "-c", CHILD], stdin=-1, stdout=-1))
        KEPT[-1].stdout.readline()
    def test_fills_the_fixtures_cache(model):
        if "cache" not in model:
            model["cache"] = allocate("50MiB")
"""


@pytest.mark.parametrize("options", [[], ["-n1", "--reruns=1"]])
def test_only_leaks_fail(suite, options):
    suite.write(LEAKS)
    result = suite.report("--gpu-leaks=fail", *options)
    failed = [name for name, outcome in outcomes(result).items() if outcome != "passed"]
    assert failed == ["test_leaks", "test_fails", "test_child"]
    assert [name for name, test in result.tests.items() if test["findings"]] == ["test_leaks", "test_child"]
    assert suite.log() == ["next", "child", "model"]
    result.stdout.fnmatch_lines(
        [
            "*GPU checks (simulated)*",
            "*test_child: GPU leak: 512 MiB * (512 MiB in child processes); left alive on the card: python*",
            "*test_leaks: GPU leak: 64 MiB * (64 MiB outside any pool)",
        ]
    )


def test_warn_keeps_every_verdict(suite):
    suite.write(LEAKS)
    result = suite.run("--gpu-leaks=warn")
    result.assert_outcomes(passed=6, failed=1)
    result.stdout.fnmatch_lines(["*test_child: GPU leak*", "*test_leaks: GPU leak: 64 MiB*"])


def test_a_second_run_that_fails_leaves_the_outcome_and_says_unconfirmed(suite):
    suite.write("""
        import unittest

        def test_once_only(record_property):
            record_property("run", len(KEPT))
            KEPT.append(allocate("64MiB"))
            assert len(KEPT) == 1

        class TestCase(unittest.TestCase):
            def test_subtest(self):
                KEPT.append(allocate("64MiB"))
                with self.subTest():
                    assert len(KEPT) == 3
    """)
    result = suite.run("--gpu-leaks=fail", "-v", "--junitxml=junit.xml", "-ojunit_family=legacy")
    assert result.ret == 0
    assert result.stdout.str().count("; unconfirmed") == 2
    assert result.stdout.str().count("test_once_only PASSED") == 1
    assert (suite.path / "junit.xml").read_text().count('name="run"') == 1


def test_a_second_run_hides_no_failure_of_a_wider_teardown(suite):
    suite.write("""
        @pytest.fixture(scope="module")
        def server():
            yield
            raise OSError("cannot stop")

        def test_it(server): KEPT.append(allocate("64MiB"))
    """)
    result = suite.run("--gpu-leaks=warn")
    result.assert_outcomes(passed=1, errors=1)
    result.stdout.fnmatch_lines(["*OSError: cannot stop", "*GPU leak: 64 MiB*pool)"])


def test_a_doctest_can_run_again(suite):
    suite.write('''
        def documented():
            """
            >>> KEPT.append(allocate("64MiB"))
            """
    ''')
    result = suite.run("--doctest-modules", "--gpu-leaks=fail")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*GPU leak: 64 MiB*pool)"])


def test_running_out_of_memory_is_explained(suite, machine):
    neighbour = machine.neighbour("8GiB")
    suite.write("""
        @pytest.fixture(scope="module")
        def model(): return allocate("2GiB")

        def test_forgetful(): KEPT.append(allocate("4GiB"))
        def test_starved(model):
            block = allocate("1GiB")
            allocate("12GiB")
        def test_quotes_the_error(): assert "CUDA out of memory" == ""
    """)
    result = suite.run("--gpu-report")
    result.stdout.fnmatch_lines(
        [
            "*who held the card (simulated)*",
            "GPU 0, *: 8.00 GiB free of 24.00 GiB",
            "  this test: *1.00 GiB (1.00 GiB outside any pool)*",
            "  wider fixtures: *model 2.00 GiB",
            "  earlier tests: *test_it.py::test_forgetful 4.00 GiB",
            f"  neighbours: *(pid {neighbour.pid}) 8.50 GiB",
        ]
    )
    assert result.stdout.str().count("who held the card") == 1


def test_another_checks_second_run_does_not_excuse_a_limit(suite):
    suite.write("""
        import functools

        @functools.cache
        def model(): return allocate("4GiB")

        @pytest.mark.gpu_limit("1GiB")
        def test_it(): model()
    """)
    result = suite.run("--gpu-leaks=warn", "-v")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["1 test: ran a second time*", "  test_it.py::test_it"])


def test_a_leak_does_not_hide_behind_a_freed_leftover(suite):
    suite.write("""
        LAST = []

        def test_leaves(): LAST[:] = [allocate("1GiB")]
        def test_leaks():
            LAST.clear()
            KEPT.append(allocate("64MiB"))
    """)
    assert outcomes(suite.report("--gpu-leaks=fail")) == {"test_leaves": "passed", "test_leaks": "failed"}


def test_a_test_can_refuse_a_second_run_and_nothing_passes_in_silence(suite):
    suite.write("""
        @pytest.mark.gpu_run_once
        @pytest.mark.gpu_limit("100MiB")
        def test_hides_in_the_context():
            log("first")
            cuda = gpuprobe.driver.cuda()
            cuda.retain(0)
            cuda.allocate(0, 400 * 2**20)

        @pytest.mark.gpu_run_once
        def test_leaks():
            log("second")
            KEPT.append(allocate("64MiB"))
    """)
    result = suite.run("--gpu-leaks=fail", "--strict-markers")
    result.assert_outcomes(passed=2)
    assert suite.log() == ["first", "second"]
    result.stdout.fnmatch_lines(
        [
            "*test_leaks: GPU leak: 64 MiB*unconfirmed, since the test is marked gpu_run_once",
            "1 test: the limit check could not measure*",
        ]
    )


@pytest.mark.parametrize(("body", "seen"), [("assert False", "1"), ("use('2GiB')", "0")])
def test_stopping_at_the_first_failure_still_reports_a_wider_teardown(suite, body, seen):
    suite.write(f"""
        @pytest.fixture(scope="session")
        def server():
            yield
            raise OSError("cannot stop")

        @pytest.fixture
        def watcher(request):
            yield
            log(request.session.testsfailed)

        def test_first(server, watcher): {body}
        def test_second(server): pass
    """)
    suite.run("-x", "--gpu-limit=1GiB").assert_outcomes(failed=1, errors=1)
    assert suite.log() == [seen]


def test_xfail_excuses_a_limit(suite):
    suite.write("""
        @pytest.mark.xfail
        def test_lenient(): use("2GiB")
        @pytest.mark.xfail(strict=True)
        def test_strict(): use("2GiB")
        @pytest.mark.xfail(strict=True)
        def test_mended(): use("10MiB")
        @pytest.mark.xfail(raises=KeyError)
        def test_something_else(): use("2GiB")
    """)
    assert list(outcomes(suite.report("--gpu-limit=1GiB")).values()) == [
        "xfailed",
        "xfailed",
        "failed",
        "failed",
    ]
