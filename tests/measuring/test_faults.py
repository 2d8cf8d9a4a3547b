"""Whatever goes wrong, the job goes on, the figures say what is unknown, and nothing is left behind."""

import json
import os
import signal

import psutil
import pytest

import gpuprobe
from machines import GIB, MIB, wait_until


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("version mismatch", "reboot"),
        ("lost GPU", "GPU is lost"),
        ("slow driver", "NVIDIA driver"),
        ("no visible GPU", "shows no GPU"),
        ("bad simulator", "GPUPROBE_SIMULATE"),
        ("frozen program", "Python interpreter"),
        ("macOS", "needs Linux"),
    ],
)
def test_with_no_usable_driver_there_is_one_warning_and_no_figure(machine, monkeypatch, fault, cause):
    machine.real_bindings()
    monkeypatch.setenv("TMPDIR", str(machine.folder))
    result = machine.run("faults.py::measure_with_no_usable_driver", fault)
    for usage in json.loads(result.stdout):
        assert (usage["peak"], usage["added"], usage["footprint"], usage["load"]) == (None,) * 4
        assert cause in usage["reason"]
    assert len(result.stderr.splitlines()) == 1
    assert not list(machine.folder.glob("gpuprobe-*"))


@pytest.mark.parametrize("quirk", ["dying", "hanging"])
def test_a_driver_that_fails_mid_run_costs_only_the_later_figures(machine, quirk):
    machine.real_bindings()
    result = machine.run("faults.py::driver_fails_mid_run", quirk)
    before, after, whole, sampler = json.loads(result.stdout)
    assert (before["added"], before["reason"], after["added"]) == (100 * MIB, None, None)
    assert (whole["peak"], whole["kept"], whole["exact"]) == (100 * MIB, None, False)
    assert whole["reason"] and after["reason"]
    assert len(result.stderr.splitlines()) == 1
    assert gone(sampler)


@pytest.mark.parametrize("quirk", ["dying", "hanging"])
def test_figures_come_back_with_the_driver(machine, quirk):
    machine.real_bindings()
    assert machine.value("faults.py::driver_fails_and_comes_back", quirk) == [None, 40, 100]


def test_a_driver_that_was_slow_between_spans_is_asked_again(machine):
    machine.real_bindings()
    assert machine.value("faults.py::driver_is_slow_between_spans") == 0


def test_a_span_in_which_the_driver_hung_for_a_while_is_not_exact(machine):
    machine.real_bindings()
    assert machine.value("faults.py::driver_hangs_for_a_while") == [0, False]


def test_a_killed_sampler_is_replaced_and_the_gap_is_marked(machine):
    result = machine.run("faults.py::kill_the_sampler_once")
    recording = gpuprobe.read(machine.folder / "run.jsonl")
    assert (recording.stages["hit"].added, recording.stages["later"].added) == (None, 300 * MIB)
    assert (recording.usage.peak, recording.usage.exact) == (400 * MIB, False)
    assert any(row["memory_bytes"] is None for row in recording.timeline())
    assert result.stderr.count("was killed") == len(result.stderr.splitlines()) == 1


def test_a_sampler_that_keeps_being_killed_is_given_up(machine):
    kills, reason = machine.value("faults.py::kill_every_sampler")
    assert kills == 4
    assert "keeps being killed" in reason


def test_after_sigkill_the_sampler_is_gone_and_the_file_reads_to_the_last_moment(machine):
    machine.real_torch("1x24GiB")
    job = machine.start("torch_jobs.py::show_the_sampler_in_the_second_stage")
    sampler, path = json.loads(job.stdout.readline()), machine.folder / "run.jsonl"
    wait_until(lambda: max(row["memory_bytes"] for row in gpuprobe.read(path).timeline()) > 5 * GIB)
    job.kill()
    wait_until(lambda: gone(sampler))
    recording = gpuprobe.read(path)
    assert (recording.stages["load"].added, recording.stages["train"].added) == (300 * MIB, GIB)
    assert (recording.usage.peak, recording.usage.exact) == (GIB + 100 * MIB, False)
    assert [(span.name, span.finished) for span in recording.spans] == [
        ("load", True),
        ("train", False),
        ("", False),
    ]


def test_a_crash_with_no_main_guard_runs_once_keeps_its_status_and_leaves_nothing(machine, monkeypatch):
    for name in ("TMPDIR", "HOME"):
        monkeypatch.setenv(name, str(machine.folder))
    for shadow in ("select.py", "socket.py"):
        (machine.folder / "work").mkdir(exist_ok=True)
        (machine.folder / "work" / shadow).write_text("print('ran the wrong file')")
    job = machine.start(
        "no_main_guard.py",
        cwd=machine.folder / "work",
    )
    sampler, threads, same_environment = json.loads(job.communicate()[0])
    assert (job.returncode, threads, same_environment, gone(sampler)) == (7, 1, True, True)
    assert sorted(path.name for path in machine.folder.iterdir()) == ["work"]


def test_it_needs_neither_a_home_nor_a_working_directory_that_can_be_written(machine, monkeypatch):
    monkeypatch.setenv("HOME", "/proc")
    assert machine.value("faults.py::record_in_a_read_only_folder") == 10 * MIB


def test_a_full_disk_ends_the_recording_but_not_the_measuring(machine):
    result = machine.run("faults.py::fill_the_disk")
    assert result.stdout == "200\n"
    assert result.stderr.count("the recording stops here") == len(result.stderr.splitlines()) == 1
    assert 0 < len(gpuprobe.read(machine.folder / "run.jsonl").stages) < 100


@pytest.mark.parametrize("error", ["KeyboardInterrupt", "TimeoutError"])
def test_what_a_signal_raises_inside_an_edge_reaches_the_job_and_measuring_goes_on(machine, error):
    result = machine.run("faults.py::raise_from_a_signal_in_an_edge", error)
    assert (result.stdout, result.stderr) == ("interrupted\n[10, 10]\n", "")


def test_ctrl_c_at_the_terminal_does_not_reach_the_sampler(machine):
    job = machine.start(
        "faults.py::wait_for_ctrl_c",
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    job.stdout.readline()
    os.killpg(job.pid, signal.SIGINT)
    assert json.loads(job.stdout.readline()) == 10 * MIB
