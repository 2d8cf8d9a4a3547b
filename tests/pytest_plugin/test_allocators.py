"""What the frameworks' allocators do to a report and to the checks."""

import sys

import pytest

from suites import mib, outcomes


def test_a_live_graph_is_a_leak_and_a_workspace_is_neither_that_nor_over_a_limit(suite, machine):
    machine.real_torch("1x24GiB")
    suite.copy("torch_graph_and_workspace.py")
    result = suite.report("--gpu-leaks=fail")
    assert list(outcomes(result).values()) == ["passed", "passed", "failed"]
    result.stdout.fnmatch_lines(["*GPU leak: 2.00 GiB*"])


def test_needs_do_not_count_cache_that_is_in_pieces(suite, machine):
    machine.real_torch("1x24GiB")
    suite.copy("torch_needs_with_fragments.py")
    result = suite.report("-ogpu_needs_wait=0")
    assert list(outcomes(result).values()) == ["passed", "error", "passed"]
    result.stdout.fnmatch_lines(["gpu_needs: *free some of this process's own memory*"])


def test_a_lower_bound_is_shown_as_one_and_decides_only_what_it_can(suite, machine):
    machine.jax_stand_in()
    suite.copy("jax_lower_bounds.py")
    result = suite.report()
    assert mib(result) == {"test_larger": 9000, "test_unseen": None, "test_keeps": 2048}
    assert outcomes(result)["test_keeps"] == "failed"
    result.stdout.fnmatch_lines(
        [
            "*added at least 2.00 GiB, over its limit*",
            ">=2.00 GiB *test_keeps*",
            "* n/a *test_unseen",
            "0 of 3 tests never used the GPU*",
            "1 test: the limit check could not measure*",
        ]
    )


@pytest.mark.skipif(sys.version_info >= (3, 14), reason="the collector's generations differ")
def test_small_leftovers_cost_few_full_collections_yet_old_garbage_is_no_leak(suite):
    suite.copy("small_leftovers.py")
    result = suite.report("--gpu-leaks=warn")
    assert list(mib(result, "kept").values()) == [2] * 20 + [0]
    assert suite.log().count("1") > 40  # each test ran twice, to confirm its leak
    assert suite.log().count("2") < 15
