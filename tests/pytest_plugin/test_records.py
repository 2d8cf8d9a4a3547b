"""The baseline file, the history and findings, as records."""

import json
import re

import pytest

from gpuprobe import GPUProbeError, Usage
from pytest_gpuprobe.checks import summary
from pytest_gpuprobe.checks.baseline_file import BaselineFile
from pytest_gpuprobe.checks.findings import Finding
from pytest_gpuprobe.scheduling.history import History
from pytest_gpuprobe.scheduling.learning import NEVER_FITS, learn


@pytest.fixture
def baseline(tmp_path):
    return BaselineFile(tmp_path / "base.json")


def write(baseline, entry, **extra):
    baseline.path.write_text(json.dumps({"format": 1, "gpus": {"H100": {"test": entry}}, **extra}))


def test_a_baseline_may_have_a_later_releases_fields(baseline):
    write(baseline, {"added_bytes": 5, "seconds": 1.5}, written_by="2.0")
    assert baseline.read() == {"H100": {"test": 5}}


def test_a_whole_number_may_be_written_as_a_float(baseline):
    write(baseline, {"added_bytes": 1e9})
    assert baseline.read() == {"H100": {"test": 10**9}}


@pytest.mark.parametrize("size", [-1, 1.5, True, None, "5", float("inf"), float("nan")], ids=repr)
def test_any_other_size_is_refused_by_its_tests_name(baseline, size):
    write(baseline, {"added_bytes": size})
    with pytest.raises(GPUProbeError, match="'test' has no whole number"):
        baseline.read()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[]", "it has no `format`"),
        ('{"format": true}', "it has no `format`"),
        ('{"format": 1, "gpus": {"H100": []}}', "it has no `gpus`"),
        ('{"format": 2, "gpus": []}', "has format 2"),
    ],
)
def test_a_baseline_of_another_shape_is_refused(baseline, text, message):
    baseline.path.write_text(text)
    with pytest.raises(GPUProbeError, match=re.escape(message)):
        baseline.read()


def test_a_baseline_keeps_any_tests_name(baseline):
    sizes = {"H100": {"test[中\udcff]": 5}}
    baseline.update(sizes)
    assert baseline.read() == sizes


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        ({"sizes": {"test[中]": 5}, "later": 1}, History(sizes={"test[中]": 5})),
        ({"sizes": {"test": "large"}}, History()),
        ({"context": 0}, History()),
        ([], History()),
    ],
    ids=["extra field", "bad size", "no context", "not an object"],
)
def test_a_history_ignores_extra_fields_and_counts_as_empty_if_damaged(pytester, stored, expected):
    config = pytester.parseconfigure()
    config.cache.set("gpuprobe/history", stored)
    assert History.load(config) == expected


def test_a_run_teaches_known_sizes_and_the_least_overhead():
    passed = {
        "bare": Usage(1.0, added=10, peak=30, start=20, footprint=130),
        "cached": Usage(2.0, added=5, peak=5, start=0, footprint=505),
        "unknown": Usage(3.0),
    }
    assert learn(passed, {"model": Usage(1.0, added=20)}, ["starved"]) == History(
        sizes={"bare": 10, "cached": 5, "starved": NEVER_FITS},
        seconds={"bare": 1.0, "cached": 2.0},
        fixtures={"model": 20},
        resident={"bare": 20, "cached": 0},
        context=100,
    )


@pytest.mark.parametrize(
    ("size", "resident", "workers"), [(60, 0, 4), (90, 0, 1), (20, 20, 2), (91, 0, None), (0, 0, None)]
)
def test_workers_leave_room_for_the_largest_test(size, resident, workers):
    history = History(sizes={"test": size}, resident={"test": resident}, context=10)
    assert history.most_workers(["test", "new"], free=100) == workers


@pytest.mark.parametrize(
    ("kind", "level", "verbose", "lines"),
    [
        ("leak", "fail", False, ["a: said", "b: said"]),
        ("limit", "fail", False, []),
        ("limit", "warn", False, ["a: said", "b: said"]),
        ("limit", "unmeasured", True, ["2 tests: the limit check could not measure: said"]),
        ("baseline", "note", False, ["2 tests: said", "  a", "  b"]),
        ("memory", "aside", False, ["2 tests: said"]),
        ("memory", "aside", True, ["2 tests: said", "  a", "  b"]),
    ],
)
def test_the_summary_lists_or_counts_findings_by_level(kind, level, verbose, lines):
    found = [(test, Finding(kind, "said", level)) for test in "ba"]
    assert list(summary.lines(found, verbose=verbose)) == lines
