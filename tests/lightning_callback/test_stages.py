import pytest

import gpuprobe
from lightning_callback.logs import curves, events, peaks, rows, shown
from machines import MIB
from stand_in_driver import CONTEXT

SIZES = {"sanity_check": 100, "train": 200, "validate": 900, "test": 300, "predict": 400}


def test_each_stage_of_a_short_run_has_its_own_peak_everywhere(job, tmp_path):
    result = job("stages.py::every_stage")
    assert peaks(tmp_path / "run") == shown(result) == SIZES
    assert curves(tmp_path / "run")["gpu/train/footprint_mib"] == {2: 200 + 512}
    assert {stage: cells[0] for stage, cells in rows(result.stderr).items()} == {
        stage: f"{size} MiB" for stage, size in SIZES.items()
    }
    recordings = [gpuprobe.read(path) for path in (tmp_path / "run").glob("gpuprobe-rank0-*.jsonl")]
    assert {name: usage.peak // MIB for each in recordings for name, usage in each.stages.items()} == SIZES


def test_the_table_and_the_curves_say_simulated(job, tmp_path):
    result = job("stages.py::validate")
    (text,) = events(tmp_path / "run").Tensors("gpuprobe/validate/text_summary")
    assert "gpuprobe: validate (simulated)" in result.stderr
    assert b"    gpuprobe: validate (simulated)\n" in text.tensor_proto.string_val[0]
    assert "peaks are sampled" in result.stderr
    assert b"900 MiB" in text.tensor_proto.string_val[0]
    assert curves(tmp_path / "run")["gpuprobe/simulated"] == {0: 1}


def test_a_neighbour_takes_room_but_is_not_in_the_peak(job, machine):
    machine.neighbour("3584MiB")
    result = job("stages.py::test")
    assert rows(result.stderr)["test"][:2] == ["300 MiB", gpuprobe.format_size((20 * 1024 - 812) * MIB)]


def test_a_spike_between_logging_steps_shows_in_the_next_point(job, tmp_path):
    job("stages.py::spikes")
    assert curves(tmp_path / "run")["gpu/train/peak_mib"] == {4: 200, 9: 2048, 14: 200, 16: 700}


def test_validation_in_mid_epoch_is_not_charged_to_training(job, tmp_path):
    result = job("stages.py::validation_in_mid_epoch")
    logged = curves(tmp_path / "run")
    assert logged["gpu/train/peak_mib"] == {3: 200, 7: 200}
    assert logged["gpu/validate/peak_mib"] == dict.fromkeys(logged["val_loss"], 1000)
    assert len(logged["val_loss"]) == 2
    assert rows(result.stderr)["train"][0] == "200 MiB"


def test_load_and_power_arrive_though_each_step_is_shorter_than_a_tick(job, tmp_path):
    job("stages.py::short_busy_steps")
    logged = curves(tmp_path / "run")
    assert 0 < max(logged["gpu/train/load_percent"].values()) <= 100
    assert 50 < max(logged["gpu/train/power_watts"].values()) <= 300.1


def test_the_gpu_in_use_is_measured_whichever_it_is(job, machine, monkeypatch, tmp_path):
    machine.cards("3x24GiB")
    machine.neighbour("8GiB", device=0)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,2")
    result = job("stages.py::second_gpu")
    assert rows(result.stderr)["test"][:2] == ["512 MiB", "23.00 GiB"]


@pytest.mark.parametrize(
    ("options", "batches", "steps"),
    [
        ({"log_every_n_steps": 2, "accumulate_grad_batches": 3}, 11, [1, 3, 5, 7]),
        ({"log_every_n_steps": 3}, 6, [2, 5, 8, 11]),
    ],
)
def test_points_fall_on_the_steps_of_the_loss(job, tmp_path, options, batches, steps):
    job("stages.py::two_epochs", batches, options)
    logged = curves(tmp_path / "run")
    for tag in ("loss", "gpu/train/peak_mib", "gpu_phase/forward/peak_mib", "gpu/train/data_wait_percent"):
        assert list(logged[tag]) == steps


def test_points_follow_the_loss_after_resuming_and_at_an_early_stop(job, tmp_path):
    job("stages.py::resume_and_stop_early")
    logged = curves(tmp_path / "run")
    assert list(logged["gpu/train/peak_mib"]) == list(logged["loss"])
    assert len(logged["loss"]) == 2


def test_each_phase_has_its_own_peak(job, tmp_path):
    job("stages.py::phases")
    logged = curves(tmp_path / "run")
    for phase, size in {"forward": 200, "backward": 400, "optimizer": 600}.items():
        assert logged[f"gpu_phase/{phase}/peak_mib"] == {1: size, 3: size}


def test_two_optimizers_share_a_step_and_the_second_forward_pass_is_no_update(job, tmp_path):
    result = job("stages.py::two_optimizers")
    logged = curves(tmp_path / "run")
    assert list(logged["loss"]) == [1, 3]
    assert logged["gpu/train/peak_mib"] == logged["gpu_phase/forward/peak_mib"] == {1: 800, 3: 800}
    assert logged["gpu_phase/optimizer/peak_mib"] == {1: 50, 3: 50}
    assert shown(result) == [0, 0]


def test_skipped_batches_and_steps_leave_the_phases_right(job, tmp_path):
    job("stages.py::skipped_batches")
    logged = curves(tmp_path / "run")
    assert set(logged["gpu_phase/forward/peak_mib"].values()) == {0, 200}
    assert "gpu_phase/backward/peak_mib" not in logged


def test_only_the_wait_for_the_loader_is_data_wait(job, tmp_path):
    job("stages.py::slow_loader_and_slow_hook")
    loader, hook = (curves(tmp_path / name)["gpu/train/data_wait_percent"][2] for name in ("loader", "hook"))
    assert 0 <= hook < 30 < loader <= 100


def test_user_stages_get_distinct_tags_that_every_logger_accepts(job, tmp_path):
    job("stages.py::awkward_stage_names")
    assert peaks(tmp_path / "run") == {
        "encode": 110,
        "train_2": 120,
        "decodeur_2J_b": 130,
        "stage": 140,
        "stage_2": 150,
        "beam_search": 160,
        "train": 150,
        "validate": 160,
    }
    assert curves(tmp_path / "run")["gpu/encode/peak_mib"] == {1: 110, 3: 10}


def test_endless_stage_names_are_cut_off_with_one_warning(job, tmp_path):
    result = job("stages.py::endless_stage_names")
    assert len(peaks(tmp_path / "run")) == 101
    assert result.stderr.count("only the first 100 stage names") == 1


def test_the_drivers_own_reserve_is_no_room(machine):
    machine.real_torch("1x24GiB")
    result = machine.run("stages.py::test")
    assert rows(result.stderr)["test"][1] == gpuprobe.format_size((24 * 1024 - 300) * MIB - CONTEXT)
