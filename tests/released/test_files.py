"""What commit 4e61448 wrote opens whole, and gives the figures that it gave, for ever."""

import gzip
import json
import shutil
from pathlib import Path

import pytest

import gpuprobe
from machines import MIB
from released.programs import all_figures
from suites import outcomes

DATA = Path(__file__).parent / "data"
RECORDINGS = ["format_1", "xdist", "rank0", "rank1", "killed", "late_context"]
REPORTS = [*RECORDINGS, "rank0+rank1"]
REASONS = ("reason", "load_reason")


def released(name):
    return json.loads(gzip.decompress((DATA / f"{name}.figures.json.gz").read_bytes()))


def differences(then, now, where=""):
    """Each place where today's JSON differs. It may have more keys, and other words for a reason."""
    if isinstance(then, dict) and isinstance(now, dict):
        yield from _differences_by_key(then, now, where)
    elif isinstance(then, list) and isinstance(now, list | tuple) and len(then) == len(now):
        for index, (old, new) in enumerate(zip(then, now, strict=True)):
            yield from differences(old, new, f"{where}/{index}")
    elif not _same_value(then, now, where):
        yield f"{where}: was {then!r}, is {now!r}"


def _differences_by_key(then, now, where):
    for key in then.keys() - now.keys():
        yield f"{where}/{key}: is gone"
    if where.endswith(("/devices", "/cards")):  # the keys are UUIDs
        for key in now.keys() - then.keys():
            yield f"{where}/{key}: is new"
    for key in then.keys() & now.keys():
        yield from differences(then[key], now[key], f"{where}/{key}")


def _same_value(then, now, where):
    name = where.rpartition("/")[2]
    if name in REASONS:
        return bool(then) == bool(now)
    if name == "mean" and then is not None:  # it was rounded to a byte after each run of a stage
        return now == pytest.approx(then, abs=1024)
    if isinstance(then, float):
        return now == pytest.approx(then, rel=1e-12, abs=1e-6)
    return now == then and isinstance(now, bool) == isinstance(then, bool)


@pytest.mark.parametrize(
    ("then", "now", "same"),
    [
        ({"peak": 1}, {"peak": 1, "lower_bound": False}, True),
        ({"reason": "card"}, {"reason": "GPU"}, True),
        ({"load": 0.3}, {"load": 0.1 + 0.2}, True),
        ({"reason": "card"}, {"reason": None}, False),
        ({"peak": 2**36}, {"peak": 2**36 + 1}, False),
        ({"peak": None}, {"peak": 0}, False),
        ({"peak": None}, {}, False),
        ({"load": 0.3}, {"load": 0.31}, False),
        ({"devices": {}}, {"devices": {"GPU-a": {}}}, False),
        ([1], [1, 2], False),
    ],
)
def test_the_comparison_allows_only_new_keys_new_words_and_rounding(then, now, same):
    assert (list(differences(then, now)) == []) == same


@pytest.mark.parametrize("name", RECORDINGS)
def test_read_gives_the_same_figures(name):
    now = all_figures.read(DATA / f"{name}.jsonl")
    assert sorted(differences(released(name)["read"], now)) == []


@pytest.mark.parametrize("name", REPORTS)
def test_report_gives_the_same_json(name):
    now = all_figures.report(*(DATA / f"{part}.jsonl" for part in name.split("+")))
    assert sorted(differences(released(name)["report"], now)) == []


def test_format_1_opens_whole():
    recording = gpuprobe.read(DATA / "format_1.jsonl")
    stages = {name: (usage.added // MIB, usage.kept // MIB) for name, usage in recording.stages.items()}
    assert stages == {"load": (100, 100), "step": (300, 0), "work": (64, 0), "child": (768, 0)}
    assert (recording.usage.peak // MIB, recording.usage.footprint // MIB) == (868, 2404)
    assert (recording.usage.others // MIB, recording.simulated, len(recording.cards)) == (1536, True, 2)
    assert recording.stages["work"].load == pytest.approx(50, abs=5)
    assert {row["stage"] for row in recording.timeline()} == {None, *stages}


def test_a_block_that_passed_for_context_counts_from_a_stages_first_run():
    stages = gpuprobe.read(DATA / "late_context.jsonl").stages
    assert (stages["load"].kept, stages["step"].peak) == (200 * MIB, 300 * MIB)


@pytest.mark.parametrize(("growth", "outcome"), [(0, "passed"), (100, "passed"), (200, "failed")])
def test_the_baseline_fails_only_a_test_that_grew_past_the_allowance(suite, monkeypatch, growth, outcome):
    suite.copy("sized_suite.py")
    shutil.copyfile(DATA / "baseline.json", suite.path / "baseline.json")
    monkeypatch.setenv("GROWTH_MIB", str(growth))
    result = suite.report("--gpu-baseline=baseline.json")
    assert list(outcomes(result).values()) == ["passed", outcome]
    findings = [finding["kind"] for test in result.tests.values() for finding in test["findings"]]
    assert findings == (["baseline"] if outcome == "failed" else [])
