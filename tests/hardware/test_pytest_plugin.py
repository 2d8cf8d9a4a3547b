"""The plugin's report, checks and scheduling on a real card, with real torch."""

import json

import pytest

from machines import MIB
from suites import Suite, mib, outcomes

TORCH = """
    import torch

    def tensor(mib): return torch.empty(mib * 2**20, dtype=torch.uint8, device="cuda")
    def product():
        matrix = torch.ones(1024, 1024, device="cuda")
        matrix @ matrix
        torch.cuda.synchronize()
"""


@pytest.fixture
def suite(machine, pytester):
    if not machine.value("""
        try:
            import torch
        except ImportError:
            torch = None
        show(bool(torch and torch.cuda.is_available()))
    """):
        pytest.skip("needs torch with CUDA")
    return Suite(pytester, machine.programs)


def test_the_report_sees_through_the_pool(suite):
    suite.write(f"""{TORCH}
    def test_large(): tensor(2048)
    def test_small(): tensor(10)
    def test_large_again(): tensor(2048)
    def test_fails():
        block = tensor(500)
        assert False
    def test_idle(): pass
    """)
    assert list(mib(suite.report()).values()) == pytest.approx([2048, 10, 2048, 500, 0], abs=2)


@pytest.mark.parametrize("warm", [False, True])
def test_the_first_matrix_product_is_no_leak_and_over_no_limit(suite, warm):
    suite.write(f"""{TORCH}
    def test_warm_up(): {"tensor(1)" if warm else "pass"}

    @pytest.mark.gpu_limit("20MiB")
    def test_product(): product()

    @pytest.mark.gpu_limit("100MiB")
    def test_over(): tensor(200)

    def test_leaks(): KEPT.append(tensor(64))
    def test_next(): tensor(10)
    """)
    result = suite.report("--gpu-leaks=fail")
    assert [name for name, outcome in outcomes(result).items() if outcome != "passed"] == [
        "test_over",
        "test_leaks",
    ]


def test_a_baseline_leaves_out_first_use_and_catches_growth(suite, monkeypatch):
    suite.write(f"""{TORCH}
    def test_product(): product()
    def test_block(): tensor(int(os.environ.get("SIZE", 500)))
    """)
    suite.run("--gpu-baseline=base.json", "--gpu-baseline-update").assert_outcomes(passed=2)
    (tests,) = json.loads((suite.path / "base.json").read_text())["gpus"].values()
    assert [test["added_bytes"] / MIB for test in tests.values()] == pytest.approx([500, 8], abs=2)
    monkeypatch.setenv("SIZE", "1000")
    suite.run("--gpu-baseline=base.json").assert_outcomes(passed=1, failed=1)


def test_running_out_of_memory_is_explained(suite):
    suite.write(f"""{TORCH}
    def test_forgetful(): KEPT.append(tensor(512))
    def test_starved(): tensor(2**20)
    """)
    suite.run("--gpu-report").stdout.fnmatch_lines(
        ["*who held the card*", "  earlier tests: *test_forgetful 512 MiB"]
    )


def test_scheduled_tests_that_cannot_share_the_card_all_pass(suite, machine):
    free = machine.value("show(gpuprobe.devices()[0].free)") // MIB
    suite.write(f"""{TORCH}
    @pytest.mark.parametrize("share", [0.55, 0.01] * 4)
    def test_it(share):
        block = tensor(int(share * {free}))
        product()
        time.sleep(0.5)
    """)
    suite.run("--gpu-schedule", "-n3").assert_outcomes(passed=8)
    result = suite.run("--gpu-schedule", "-n3")
    result.assert_outcomes(passed=8)
    result.stdout.no_fnmatch_line("*ran again alone*")
