"""Packages, loggers, folders, and what the job itself must not notice."""

import csv
import os

import pytest

import gpuprobe
from lightning_callback.logs import curves, events, peaks, rows, shown
from machines import MIB


@pytest.mark.parametrize("package", ["lightning.pytorch", "pytorch_lightning"])
@pytest.mark.parametrize("listed", [False, True])
def test_either_package_takes_it_bare_or_listed(job, tmp_path, package, listed):
    result = job("trainers.py::fit_with_package", package, listed)
    assert peaks(tmp_path / "run") == {"train": 200}
    assert events(tmp_path / "run").Tensors("gpuprobe/fit/text_summary")
    assert rows(result.stderr)["train"][0] == "200 MiB"


def test_it_needs_only_one_package_and_says_how_to_get_one(job, machine):
    assert shown(job("trainers.py::import_with_one_package")) == ["pytorch_lightning", "builtins"]
    message = machine.value("no_lightning.py::import_error")
    assert "pip install 'gpuprobe[lightning]'" in message


def test_every_logger_gets_the_points(job, tmp_path):
    job("trainers.py::two_loggers")
    with open(tmp_path / "csv/version_0/metrics.csv") as file:
        written = [row for row in csv.DictReader(file) if row["gpu/train/peak_mib"]]
    assert {int(row["step"]): float(row["gpu/train/peak_mib"]) for row in written} == {1: 200, 3: 200}
    assert curves(tmp_path / "board/version_0")["gpu/train/peak_mib"] == {1: 200, 3: 200}
    assert len(list(tmp_path.glob("csv/version_0/gpuprobe-rank0-fit-*.jsonl"))) == 1
    assert len(list(tmp_path.glob("board/version_0/timeline/*"))) == 1


def test_with_no_logger_there_is_a_table_and_a_recording(job, tmp_path):
    result = job("trainers.py::fit", {"logger": False, "default_root_dir": "root"})
    (recording,) = (tmp_path / "root").iterdir()
    assert gpuprobe.read(recording).stages["train"].peak == 200 * MIB
    assert rows(result.stderr)["train"][0] == "200 MiB"


def test_a_fast_dev_run_writes_no_file(job, tmp_path):
    result = job("trainers.py::fit", {"fast_dev_run": True, "default_root_dir": "root"})
    assert rows(result.stderr)["train"][0] == "200 MiB"
    assert not (tmp_path / "root").exists()
    assert not (tmp_path / "run").exists()


def test_the_table_can_be_kept_from_the_terminal(job, tmp_path):
    result = job("trainers.py::no_printed_table")
    assert "gpuprobe" not in result.stderr
    assert events(tmp_path / "run").Tensors("gpuprobe/test/text_summary")


def test_the_timeline_is_a_run_of_its_own_on_the_wall_clock(job, tmp_path):
    result = job("trainers.py::timed_fit")
    (folder,) = (tmp_path / "run/timeline").glob("rank0-fit-*")
    points = events(folder).Scalars("gpu_timeline/simulated_gpu0/footprint_mib")
    started, ended = shown(result)
    assert max(point.value for point in points) == 900 + 512
    assert all(started <= point.wall_time <= ended for point in points)
    assert len(list((tmp_path / "run").glob("events.out.tfevents*"))) == 1


def test_the_job_gets_the_same_weights_random_state_logs_and_checkpoint(job, tmp_path):
    result = job("trainers.py::with_and_without_callback")
    plain, probed = shown(result)
    assert plain == probed
    assert curves(tmp_path / "plain").items() <= curves(tmp_path / "probed").items()
    assert b"gpuprobe" not in (tmp_path / "probed.ckpt").read_bytes().lower()


def test_it_can_be_pickled_and_copied_before_during_and_after_a_fit(job):
    result = job("trainers.py::copies")
    assert shown(result) == [{"test": 300}] * 4 + [{"train": 200, "test": 300}] * 2


def test_the_tuner_runs_beside_it(job, tmp_path):
    result = job("trainers.py::tune_and_fit")
    assert peaks(tmp_path / "run") == {"train": 200}
    assert result.stderr.count("gpuprobe:") == 1


def test_a_remote_folder_gets_the_recording_and_the_timeline(job, tmp_path):
    result = job("trainers.py::remote_folder")
    (recording,) = (tmp_path / "fetched").glob("gpuprobe-rank0-*.jsonl")
    assert gpuprobe.read(recording).stages["train"].peak == 200 * MIB
    assert peaks(tmp_path / "fetched") == {"train": 200}
    assert len(list(tmp_path.glob("fetched/timeline/*/events*"))) == 1
    assert not [name for name in os.listdir(tmp_path) if name.startswith("memory")]
    assert "cannot" not in result.stderr
