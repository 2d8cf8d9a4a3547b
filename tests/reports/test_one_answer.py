"""For one run of pytest, every output has the same rows."""

import io
import json
import re

import pandas
import pytest

from gpuprobe import format_size, read
from machines import MIB
from reports.written import page_data, report, report_json

TESTS = {
    "test_a.py::test_model": 100 * MIB,
    "test_a.py::test_flaky": 512 * MIB,
    "test_a.py::test_leaks": 64 * MIB,
    "test_b.py::test_model": 200 * MIB,
}
FIXTURES = {"test_a.py": 1024 * MIB, "test_b.py": 2048 * MIB}
"""Both are named `model`."""


def check_json(pytests, commands):
    assert {test["nodeid"]: test["added_bytes"] for test in pytests["tests"]} == TESTS
    assert {each["defined_in"]: each["added_bytes"] for each in pytests["fixtures"]} == FIXTURES
    for kind, identity in (("tests", "nodeid"), ("fixtures", "defined_in")):
        theirs = {row[identity]: row for row in commands[kind]}
        assert len(commands[kind]) == len(pytests[kind])
        for row in pytests[kind]:
            shared = {name: value for name, value in row.items() if name not in ("worker", "phases")}
            assert shared.items() <= theirs[row[identity]].items()


def check_text(text):
    """Any table whose lines have the cell of `added` and the name."""
    names = TESTS | {f"in {module})": size for module, size in FIXTURES.items()}
    for name, size in names.items():
        lines = [line for line in text.splitlines() if name in line and "n/a" in line]
        assert len(lines) == 1, name
        assert f"~{format_size(size)}" in lines[0]
    assert "8.00 GiB" not in "".join(line for line in text.splitlines() if "test_flaky" in line)


def check_page(path):
    data = page_data(path)
    added = [column["heading"] for column in data["columns"]].index("added")
    tests = {row["name"]: row["values"][added] for row in data["rows"] if row["kind"] == "test"}
    fixtures = {row["details"][1]: row["values"][added] for row in data["rows"] if row["kind"] == "fixture"}
    assert (tests, fixtures) == (TESTS, {f"in {module}": size for module, size in FIXTURES.items()})


def check_csv(data):
    table = pandas.read_csv(io.BytesIO(data))
    assert table[table.kind == "test"].set_index("name").added_bytes.to_dict() == TESTS
    assert table[table.kind == "fixture"].set_index("defined_in").added_bytes.to_dict() == FIXTURES


def check_trace(text):
    slices = [event for event in json.loads(text)["traceEvents"] if event.get("cat") == "test"]
    figures = {(each["name"], each["args"].get("added_bytes")) for each in slices}
    assert figures == {*TESTS.items(), ("test_a.py::test_flaky", None), ("test_a.py::test_leaks", None)}


@pytest.mark.parametrize("options", [[], ["-n2", "--dist=loadfile"]])
def test_every_output_has_the_same_rows(suite, options):
    suite.copy("reruns.py", "test_a.py")
    suite.copy("namesake.py", "test_b.py")
    outputs = ["--gpu-report-recording=r.jsonl", "--gpu-report-html=pytest.html"]
    result = suite.report("--gpu-leaks=warn", *outputs, *options)
    path = suite.path / "r.jsonl"

    check_json(result.json, report_json(path))
    check_text(result.stdout.str())
    check_text(report(path, "--html", suite.path / "command.html").stdout)
    check_text(re.sub("</td>", " ", read(path)._repr_html_()).replace("<tr>", "\n").partition("</table>")[0])
    check_page(suite.path / "pytest.html")
    check_page(suite.path / "command.html")
    check_csv(report(path, "--csv", "-").stdout_bytes)
    check_trace(report(path, "--trace", "-").stdout)


@pytest.mark.parametrize(
    ("program", "outcome"), [("passes_when_run_again.py", "passed"), ("interrupted.py", "unfinished")]
)
def test_the_recording_has_the_outcome_that_pytest_ended_with(suite, program, outcome):
    suite.copy(program)
    result = suite.report("--gpu-report-recording=r.jsonl", "--keep-duplicates", "test_it.py", "test_it.py")
    [test] = report_json(suite.path / "r.jsonl")["tests"]
    assert (test["outcome"], result.tests["test_it"]["outcome"]) == (outcome, outcome)


def test_pytests_table_loads_no_other_output_and_no_timeline(suite):
    suite.copy("four_tests.py")
    suite.copy("loaded_at_the_end.py", "conftest.py")
    suite.run("--gpu-report").stdout.fnmatch_lines(["0 of 4 tests never used the GPU*"])
    assert "gpuprobe.reports.table" in suite.log()
    assert [name for name in suite.log() if re.match(r"gpuprobe\.reports\.(outputs|timeline)", name)] == []
