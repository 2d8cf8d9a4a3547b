import random

import pytest

from gpuprobe.driver import GPU
from gpuprobe.driver.nvidia.visibility import needs_cuda_order, resolve

GPUS = [GPU(index, f"GPU-{index}abc{index}def-0000", "A", 1) for index in range(4)]
SLICES = [GPU(0, f"MIG-{n}aaa", "A", 1, parent="GPU-ffff", instance=f"{n}/0") for n in (1, 2)]


@pytest.mark.parametrize(
    ("value", "indices"),
    [
        (None, [0, 1, 2, 3]),
        ("3,1", [3, 1]),
        *((value, [0]) for value in (" 0", "0 ", "0,", "00", "+0", "0abc", "0;1", "0,-1", "0,GPU-1abc")),
        *(
            (value, [])
            for value in ("", "-1", "4,0", "all", "[0]", "gpu-0abc", "0,0", "GPU-", "GPU-0,GPU-0a")
        ),
        ("2,junk,1", [2]),
        ("GPU-2abc2def-0000,GPU-1ABC", [2, 1]),
        ("GPU-2abc,1", [2]),
    ],
)
def test_we_see_what_cuda_sees(value, indices):
    assert [gpu.index for gpu in resolve(value, GPUS)] == indices


@pytest.mark.parametrize(
    ("value", "uuid"),
    [("0", "MIG-1aaa"), ("GPU-ffff", "MIG-1aaa"), ("MIG-2a", "MIG-2aaa"), ("MIG-GPU-ffff/2/0", "MIG-2aaa")],
)
def test_the_names_of_a_slice(value, uuid):
    assert [gpu.uuid for gpu in resolve(value, SLICES)] == [uuid]


def test_integers_skip_a_lost_gpu():
    assert resolve("1", [GPUS[0], GPU(1, "", "A", None, error="lost"), GPUS[2]]) == [GPUS[2]]


def test_only_integers_on_unlike_gpus_need_cudas_own_order():
    unlike = [GPUS[0], GPU(1, "GPU-big", "B", 2)]
    assert needs_cuda_order(unlike, {"CUDA_VISIBLE_DEVICES": "0"})
    assert not needs_cuda_order(unlike, {"CUDA_VISIBLE_DEVICES": "GPU-big"})
    assert not needs_cuda_order(unlike, {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"})
    assert not needs_cuda_order(GPUS, {})


def test_any_list_gives_distinct_gpus_and_a_bad_entry_ends_it():
    chance = random.Random(3)
    entries = [
        "0",
        "1",
        "2",
        "3",
        "9",
        "-1",
        "",
        " 2",
        "x",
        "GPU-",
        "9" * 30,
        "\u0663",
        *(c.uuid for c in GPUS),
    ]
    for _ in range(3000):
        value = ",".join(chance.choices(entries, k=chance.randint(1, 4)))
        seen = resolve(value, GPUS)
        assert len(set(seen)) == len(seen)
        assert resolve(f"{value},x,0,1", GPUS) == seen
        assert resolve(",".join(gpu.uuid for gpu in seen), GPUS) == seen
