"""The callback on a real CUDA model. Its sizes dwarf the libraries' own memory, which SLACK allows for."""

import pytest

SLACK = 384

EXPECTED = {
    "gpu/sanity_check/peak_mib": [1536],
    "gpu/train/peak_mib": [2048, 3072, 2048],
    "gpu/validate/peak_mib": [4096],
    "gpu/test/peak_mib": [512],
    "gpu/predict/peak_mib": [1024],
    "gpu_phase/forward/peak_mib": [512] * 3,
    "gpu_phase/backward/peak_mib": [1024] * 3,
    "gpu_phase/optimizer/peak_mib": [2048] * 3,
    "torch's own peak": [4096],
}


def test_stages_and_phases_of_a_cuda_model_have_their_own_peaks(machine):
    machine.real_torch()
    points = machine.value("cuda_model.py::logged_points")
    for tag, sizes in EXPECTED.items():
        assert points[tag] == pytest.approx([size + SLACK / 2 for size in sizes], abs=SLACK / 2), tag
    assert points["gpu/train/footprint_mib"][-1] > 4096  # validation's block stays in the cache
