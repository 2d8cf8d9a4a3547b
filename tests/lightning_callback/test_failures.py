"""The job's own failures, and ours."""

import signal

import pytest

import gpuprobe
from lightning_callback.logs import curves, events, peaks, rows, shown
from machines import MIB


def recorded(folder):
    (path,) = folder.glob("gpuprobe-rank0-*.jsonl")
    return gpuprobe.read(path).stages


def test_after_an_exception_the_data_is_on_disk_and_the_callback_works_again(job, tmp_path):
    result = job("failures.py::exception_and_second_call")
    assert shown(result) is True
    assert "gpuprobe: fit (simulated, cut short)" in result.stderr
    assert rows(result.stderr)["train"][0] == "700 MiB"
    assert curves(tmp_path / "run")["gpu/train/peak_mib"] == {1: 200, 3: 700}
    assert recorded(tmp_path / "run")["train"].peak == 700 * MIB
    assert peaks(tmp_path / "again") == {"test": 300}


def test_an_exception_in_validation_ends_both_stages(job, tmp_path):
    result = job("failures.py::exception_in_validation", status=1)
    assert result.stderr.endswith("KeyError: 'mine'\n")
    assert peaks(tmp_path / "run") == {"train": 200, "validate": 700}


def test_ctrl_c_leaves_the_table_and_the_data(job, tmp_path):
    result = job("failures.py::ctrl_c")
    assert result.stderr.count("cut short") == 1
    assert rows(result.stderr)["train"][0] == "700 MiB"
    assert peaks(tmp_path / "run") == {"train": 700}


@pytest.mark.parametrize(
    ("name", "place"),
    [
        ("SIGUSR1", "reading"),
        ("SIGUSR1", "points"),
        ("SIGUSR1", "table"),
        ("SIGTERM", "points"),
    ],
)
def test_what_a_signal_handler_raises_inside_the_callback_reaches_the_job(job, name, place):
    result = job("failures.py::signal_inside_callback", name, place)
    assert shown(result) == "preempted"
    assert "goes on" not in result.stderr
    assert "no more points" not in result.stderr
    assert rows(result.stderr)["train"][0] == "200 MiB"


def test_a_killed_job_leaves_its_recording(job, tmp_path):
    job("failures.py::killed", status=-signal.SIGKILL)
    assert recorded(tmp_path / "run")["train"].peak == 700 * MIB


def test_with_no_gpu_it_says_so_once_and_logs_nothing(job, monkeypatch, tmp_path):
    monkeypatch.delenv("GPUPROBE_SIMULATE")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    result = job("failures.py::no_gpu")
    assert result.stderr.count("gpuprobe") == 1
    assert set(curves(tmp_path / "run")) - {"hp_metric"} == {"epoch", "loss", "val_loss"}


def test_a_folder_that_cannot_be_written_costs_only_the_recording(job, tmp_path):
    (tmp_path / "file").touch()
    result = job("failures.py::unwritable_folder")
    assert result.stderr.count("the job goes on without a recording") == 1
    assert rows(result.stderr)["train"][0] == "200 MiB"


def test_a_full_disk_costs_only_the_rest_of_the_recording(job):
    result = job("failures.py::full_disk")
    assert result.stderr.count("the recording stops here") == 1
    assert rows(result.stderr)["train"][0] == "200 MiB"


def test_a_closed_standard_error_costs_only_the_printed_table(job, tmp_path):
    job("failures.py::closed_standard_error")
    assert events(tmp_path / "run").Tensors("gpuprobe/test/text_summary")


def test_a_logger_that_refuses_our_points_is_dropped_and_the_others_go_on(job, tmp_path):
    result = job("failures.py::picky_logger")
    assert result.stderr.count("no more points go to") == 1
    assert list(curves(tmp_path / "run")["gpu/train/peak_mib"]) == [0, 1, 2]


@pytest.mark.parametrize("broken", ["lightning_changed", "fetch", "phase", "user_stage"])
def test_if_the_callback_itself_fails_the_job_goes_on(job, broken):
    result = job("failures.py::broken_callback", broken)
    assert shown(result) == {"steps": 3, "stages": [], "hooks_left": []}
    assert result.stderr.count("the callback stops measuring") == 1


def test_sick_drivers_give_right_figures_or_none(machine, tmp_path):
    machine.real_torch("1x24GiB")
    result = machine.run("failures.py::sick_drivers")
    said = dict(part.split("\n", 1) for part in result.stderr.split("== ")[1:])
    logged = {name: curves(tmp_path / name) for name in said}
    whole, half = dict.fromkeys([1, 3, 5, 7], 200), dict.fromkeys([1, 3], 200)
    assert {name: tags.get("gpu/train/peak_mib") for name, tags in logged.items()} == {
        "powerless": whole,
        "container": whole,
        "broken": None,
        "dying": half,
        "hanging": half,
    }
    assert all(list(tags["loss"]) == list(whole) for tags in logged.values())
    assert "gpu/train/power_watts" not in logged["powerless"]
    assert "gpuprobe/simulated" not in logged["container"]
    for name in ("broken", "dying", "hanging"):
        assert said[name].count("What it cannot measure is unknown") == 1
    assert rows(said["dying"])["train"] == ["n/a"] * 3
    assert "\nn/a: the NVIDIA driver" in said["dying"]
