"""The parts of gpuprobe.training that need no trainer. tests/lightning_callback runs the rest."""

import pytest

from gpuprobe.training import tags
from gpuprobe.training.phases import BACKWARD, BETWEEN, FORWARD, OPTIMIZER, phase_that_ended


def test_importing_it_imports_no_framework(machine):
    loaded = set(machine.value("imports.py::loaded_modules"))
    assert "gpuprobe.training.call" in loaded
    assert not loaded & {"torch", "lightning", "pytorch_lightning", "fsspec", "tensorboard"}


@pytest.mark.parametrize(
    ("begun_as", "following", "was"),
    [
        (FORWARD, BACKWARD, FORWARD),
        (FORWARD, None, FORWARD),
        (BACKWARD, BETWEEN, BACKWARD),
        (BETWEEN, OPTIMIZER, BETWEEN),
        (BETWEEN, None, BETWEEN),
        (BETWEEN, BACKWARD, FORWARD),
        (OPTIMIZER, BETWEEN, OPTIMIZER),
        (OPTIMIZER, None, OPTIMIZER),
        (OPTIMIZER, BACKWARD, BETWEEN),
    ],
)
def test_what_follows_a_part_of_a_batch_says_which_phase_it_was(begun_as, following, was):
    assert phase_that_ended(begun_as, following) == was


@pytest.mark.parametrize(
    ("waited", "duration", "points"),
    [
        (1.0, 4.0, {tags.DATA_WAIT: 25.0}),
        (0.0, 4.0, {tags.DATA_WAIT: 0.0}),
        (4.1, 4.0, {tags.DATA_WAIT: 100.0}),
        (None, 4.0, {}),
        (1.0, 0.0, {}),
    ],
)
def test_data_wait_is_a_share_of_the_time_or_no_point(waited, duration, points):
    assert tags.data_wait_points(waited, duration) == points


@pytest.mark.parametrize(
    ("names", "given"),
    [
        (["encode", "encode"], ["encode", "encode"]),
        (["a b", "a/b", "a_b_2"], ["a_b", "a_b_2", "a_b_2_2"]),
        (["train"], ["train_2"]),
        (["d\xe9codeur", "\ud800", ""], ["decodeur", "stage", "stage_2"]),
        (["x" * 65, "x" * 66], ["x" * 64, "x" * 64 + "_2"]),
    ],
)
def test_user_stages_get_plain_names_of_their_own(names, given):
    assert list(map(tags.UserStageNames().get, names)) == given


def test_past_the_limit_only_known_stages_have_names():
    names = tags.UserStageNames()
    for number in range(tags.MAX_USER_STAGES):
        names.get(f"item {number}")
    assert names.get("one more") is None
    assert names.get("item 0") == "item_0"
