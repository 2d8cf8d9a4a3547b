import io
import json
import subprocess

import pandas
import pytest

from cli.commands import GPUPROBE, gpuprobe, program
from gpuprobe.recording.lines import MAX_LINE
from machines import GIB
from reports.written import Written, report, report_json

OUTPUTS = ["--html", "--json", "--csv", "--timeline", "--trace"]


@pytest.fixture
def recording(tmp_path):
    return Written(tmp_path / "run.jsonl").using("load", 0, 2).finish(1)


def refusal(*arguments, status=1):
    [line] = report(*arguments, status=status).output.splitlines()
    return line


def test_a_recorded_command_gives_every_output_and_each_says_simulated(machine):
    folder = machine.folder
    gpuprobe("run", "-o", folder / "r.jsonl", *program("loads_in_a_stage.py"), check=True)
    options = [word for option in OUTPUTS for word in (option, folder / "out" / option[2:])]
    result = gpuprobe("report", folder / "r.jsonl", *options, "--tensorboard", folder / "out", check=True)
    assert "(simulated)" in result.stdout
    assert "  load\n" in result.stdout
    assert [b"simulated" in path.read_bytes() for path in (folder / "out").iterdir()] == [True] * 6


@pytest.mark.parametrize("option", [*OUTPUTS, "--tensorboard"])
def test_an_output_never_replaces_a_recording(recording, option):
    before = recording.read_bytes()
    (link := recording.with_name("link")).symlink_to(recording)
    for arguments in ((recording, option, recording), (recording, option, link), (option, recording)):
        assert "would overwrite the recording" in refusal(*arguments)
    assert recording.read_bytes() == before


@pytest.mark.parametrize("option", ["--html", "--tensorboard"])
def test_outputs_are_checked_before_anything_is_read_or_written(tmp_path, option):
    message = refusal(tmp_path / "absent.jsonl", "--csv", tmp_path / "r.csv", option, "/proc/nowhere")
    assert "cannot write /proc/nowhere" in message
    assert list(tmp_path.iterdir()) == []


def test_two_outputs_cannot_share_a_path(recording):
    assert "would both write" in refusal(recording, "--csv", "-", "--json", "-")


def test_a_damaged_recording_leaves_an_earlier_output(recording):
    (output := recording.with_name("trace.json")).write_text("earlier")
    lines = recording.read_text().splitlines(keepends=True)
    recording.write_text("".join([*lines[:-2], "junk\n", *lines[-2:]]))
    assert "is damaged" in refusal(recording, "--trace", output)
    assert output.read_text() == "earlier"


def test_a_line_past_the_limit_is_refused(recording):
    with recording.open("ab") as file:
        file.truncate(4 * MAX_LINE)
    assert "longer than the limit of 16 MiB" in refusal(recording)


def test_other_files_and_none_are_refused(tmp_path):
    (tmp_path / "notes.txt").write_text("hello")
    assert "is not a gpuprobe recording" in refusal(tmp_path / "notes.txt")
    assert "cannot read" in refusal(tmp_path)
    assert "Give a recording" in refusal(status=2)


def test_a_recording_that_ends_after_its_header_is_unknown_everywhere(recording):
    recording.write_text(recording.read_text().partition("\n")[0])
    options = [word for option in OUTPUTS for word in (option, recording.with_name(option[2:]))]
    text = report(recording, *options, "--tensorboard", recording.with_name("events")).stdout
    assert "ended before its first reading" in text
    assert json.loads(recording.with_name("trace").read_text())["otherData"]["simulated"]


def test_a_file_named_twice_counts_once(recording):
    assert len(report_json(recording, recording)["sources"]) == 1


def test_a_reader_that_leaves_early_gets_no_traceback(recording):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*GPUPROBE, "report", recording, "--csv", "-"], **pipes) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


@pytest.fixture
def pair(tmp_path):
    sizes = {
        "old": {"same": 1, "up": 1, "far up": 1, "down": 5, "dropped": 1},
        "new": {"same": 1, "up": 2, "far up": 4, "down": 3, "fresh": 1},
    }
    for side, tests in sizes.items():
        written = Written(tmp_path / side)
        for start, (name, size) in enumerate(tests.items()):
            written.using(name, start, size, "test")
        written.finish(5)
    return "--compare", tmp_path / "old", tmp_path / "new"


def test_compare_lists_what_grew_most_first(pair):
    text = report(*pair).stdout
    rows = [[cell.strip() for cell in line.split("  ") if cell.strip()] for line in text.splitlines()[5:10]]
    assert [(row[0], row[3], row[-1]) for row in rows] == [
        ("grew", "+3.00 GiB", "far up"),
        ("grew", "+1.00 GiB", "up"),
        ("shrank", "-2.00 GiB", "down"),
        ("new", "-", "fresh"),
        ("gone", "-", "dropped"),
    ]
    assert "2 grew, 1 shrank, 1 new, 1 gone, 1 same" in text
    assert text.count("(simulated)") == 2


def test_compare_as_data(pair):
    changes = {each["name"]: each for each in report_json(*pair)["changes"]}
    assert (changes["down"]["change"]["added_bytes"], changes["fresh"]["old"]) == (-2 * GIB, None)
    table = pandas.read_csv(io.BytesIO(report(*pair, "--csv", "-").stdout_bytes), index_col="name")
    assert list(table.loc["down", ["old_added_bytes", "change_added_bytes"]]) == [5 * GIB, -2 * GIB]


def test_what_could_not_be_measured_has_not_shrunk(recording, machine):
    machine.real_bindings(init_error=9)
    machine.run("records_an_idle_stage.py", "blind.jsonl")
    changes = report_json("--compare", recording, machine.folder / "blind.jsonl")["changes"]
    assert [change["verdict"] for change in changes] == ["unknown", "unknown"]


def test_compare_refuses_what_it_cannot_do(pair, tmp_path):
    assert "takes two recordings" in refusal(*pair[:2], status=2)
    assert "--trace cannot show a comparison" in refusal(*pair, "--trace", tmp_path / "t", status=2)
