"""The examples and commands of commit 4e61448's manual still run."""

import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

import gpuprobe
from machines import GIB
from manual import assert_example_runs, examples

HERE = Path(__file__).parent
PROGRAMS, DATA = HERE / "programs", HERE / "data"

RELEASED = sorted([*PROGRAMS.glob("manual/*.py"), *PROGRAMS.glob("examples/*.py")])
TODAYS = set(examples().values())
EXAMPLES = [path for path in RELEASED if path.read_text("utf-8") not in TODAYS]
"""Those that today's manual no longer has. test_docs.py runs the others."""

EXPECTED = {
    "completion": "complete -o nosort",
    "doctor": "verdict",
    "hold": "released 8.00 GiB",
    "pytest_baseline": "7 passed",
    "pytest_report": "test_large_batch",
    "report_compare": "+/- added",
    "report_html": "whole run",
    "report_ranks": "train",
    "run": "whole run",
    "select": "0,1",
    "select_in_a_script": "training",
    "status": "Simulated GPU 24GiB",
}
"""Something that each command prints. `attach` has a test of its own."""

RECORDINGS = {
    "run.jsonl": "format_1.jsonl",
    "old.jsonl": "rank0.jsonl",
    "new.jsonl": "rank1.jsonl",
    "lightning_logs/version_0/gpuprobe-rank0.jsonl": "rank0.jsonl",
    "lightning_logs/version_0/gpuprobe-rank1.jsonl": "rank1.jsonl",
}
"""The files that the commands name, and what stands for each."""


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_example_runs(path, machine, pytester):
    assert_example_runs(path.read_text("utf-8"), machine, pytester)


@pytest.fixture
def shell(machine, monkeypatch):
    """Runs commands in a folder that has the files which they name, and gives all that they printed."""
    if not shutil.which("bash"):
        pytest.skip("needs bash")
    machine.cards("2x24GiB")
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    shutil.copytree(PROGRAMS / "examples", machine.folder / "examples")
    shutil.copy(PROGRAMS / "train.py", machine.folder)
    for name, source in RECORDINGS.items():
        (machine.folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(DATA / source, machine.folder / name)

    def run(script):
        result = subprocess.run(
            ["bash", "-e", "-c", script], cwd=machine.folder, capture_output=True, text=True, timeout=240
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout + result.stderr

    return run


def command(name):
    return (PROGRAMS / "commands" / f"{name}.sh").read_text("utf-8")


@pytest.mark.parametrize("name", EXPECTED)
def test_command_runs(shell, name):
    script = command(name)
    if name == "completion":  # it prints nothing itself
        script += "complete -p gpuprobe"
    assert EXPECTED[name] in shell(script)


def test_attach_runs(shell, machine):
    job = machine.start("wait_for_attach.py")
    job.stdout.readline()
    assert "whole run" in shell(command("attach").replace("41327", str(job.pid)))
    assert gpuprobe.read(machine.folder / "job.jsonl").usage.footprint > GIB


def test_every_kept_command_is_run():
    assert {path.stem for path in PROGRAMS.glob("commands/*.sh")} == {*EXPECTED, "attach"}
