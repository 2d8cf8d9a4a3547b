"""Which spans make which row, and how often a file is read for them."""

import io
import json

import pandas
import pytest

import gpuprobe
from gpuprobe.recording import Reader
from machines import GIB, MIB
from reports.written import Written, page_data, report, report_json


def added(rows):
    return [(row["name"], row["added_bytes"] / GIB) for row in rows]


def test_a_rerun_test_has_its_last_attempt_and_a_band_for_each(tmp_path):
    path = (
        Written(tmp_path / "r.jsonl").using("test_it", 0, 8, "test").using("test_it", 1, 2, "test").finish(2)
    )
    [test] = report_json(path)["tests"]
    assert (test["added_bytes"], test["duration_s"], test["runs"]) == (2 * GIB, 1, 1)
    report(path, "--html", tmp_path / "r.html")
    assert len(page_data(tmp_path / "r.html")["rows"][1]["windows"]["0"]) == 4


def test_an_attempt_that_never_ended_gives_way_to_a_later_one(tmp_path):
    written = Written(tmp_path / "r.jsonl").begin("test_it", 0, "test").using("test_it", 1, 2, "test")
    [test] = report_json(written.finish(5))["tests"]
    assert (test["duration_s"], test["finished"]) == (1, True)


def test_a_run_that_only_confirms_a_finding_gives_no_row(tmp_path):
    path = Written(tmp_path / "r.jsonl").using("test_it", 0, 2, "test", again=True).finish(1)
    assert report_json(path)["tests"] == []


def test_one_test_in_several_files_has_the_largest_figures(tmp_path):
    files = [Written(tmp_path / f"{size}").using("test_it", 0, size, "test").finish(1) for size in (3, 2)]
    assert added(report_json(*files)["tests"]) == [("test_it", 3)]


def test_only_a_fixture_with_a_namesake_says_where_it_is_defined(tmp_path):
    written = Written(tmp_path / "r.jsonl")
    for start, key in enumerate(["a.py::model", "b.py::TestIt::model", "model", "a.py::data"]):
        written.using(key.split("::")[-1], start, 4 - start, "fixture", scope="module", key=key)
    names = [line.split("  ")[-1] for line in report(written.finish(4)).stdout.splitlines()[4:8]]
    assert names == [
        "model (module fixture, in a.py)",
        "model (module fixture, in b.py::TestIt)",
        "model (module fixture)",
        "data (module fixture)",
    ]


def test_a_context_that_proves_smaller_after_many_runs_counts_for_all(tmp_path):
    """200 MiB pass for context until they are freed, long after the first runs were merged."""

    def edge(time, own=None, **spans):
        reading = {"cards": {"GPU-a": {"own": own * MIB, "own_max": own * MIB}}} if own else {}
        return {"type": "edge", "by": "a", "t": time, **spans, **reading}

    records = [
        {"type": "gpuprobe", "format": 1, "simulated": True, "started": 0, "t": 0},
        {"type": "source", "by": "a", "pid": 1, "host": "node", "label": None, "nested": False},
        edge(0, own=700),
    ]
    for number in range(1, 1001):
        records += [edge(number, begin=[[number, "stage", "step"]]), edge(number + 0.5, end=[number])]
    records += [edge(1001, own=500), {"type": "end", "by": "a", "t": 1001}]
    (tmp_path / "r.jsonl").write_text("\n".join(map(json.dumps, records)))
    assert gpuprobe.read(tmp_path / "r.jsonl").stages["step"].peak == 200 * MIB


@pytest.fixture
def passes(monkeypatch):
    """The name of each method of `Reader` that goes through a file, each time that it is called."""
    calls = []

    def counting(name):
        method = getattr(Reader, name)
        monkeypatch.setattr(Reader, name, lambda *arguments: calls.append(name) or method(*arguments))

    counting("spans")
    counting("events")
    return calls


def test_figures_take_one_pass_and_a_chart_one_more(tmp_path, passes):
    path = Written(tmp_path / "r.jsonl").using("load", 0, 2).using("test_it", 1, 2, "test").finish(2)
    recording = gpuprobe.Recording(str(path))
    assert (recording.simulated, passes) == (True, [])
    assert (recording.usage.peak, len(recording.stages), len(recording.cards)) == (2 * GIB, 1, 1)
    assert (recording.duration, passes) == (2, ["spans"])
    passes.clear()
    report(path, *(f"--{option}={tmp_path / option}" for option in ("html", "json", "csv")))
    assert passes == ["spans", "events"]


def test_newer_csv_columns_come_last(tmp_path):
    path = Written(tmp_path / "r.jsonl").at_least("load", 0, 2).using("step", 1, 1).finish(2)
    table = pandas.read_csv(io.BytesIO(report(path, "--csv", "-").stdout_bytes), index_col="name")
    assert list(table.columns[-4:]) == ["load_reason", "simulated", "defined_in", "lower_bound"]
    assert list(table.lower_bound[["load", "step"]]) == [True, False]
