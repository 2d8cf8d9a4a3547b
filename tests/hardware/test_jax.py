"""Real JAX, which cannot run on the stand-in driver."""

from importlib.util import find_spec

import pytest

from machines import GIB, MIB, has_gpu


def test_an_array_counts_and_the_preallocation_is_only_footprint(machine):
    if not (find_spec("jax") and has_gpu()):
        pytest.skip("needs JAX and an NVIDIA GPU")
    machine.real_driver()
    usage = machine.value("jax_arrays.py::kept_array", 512)
    if usage is None:
        pytest.skip("needs a CUDA build of JAX")
    # Compiling for a new shape loads a kernel.
    assert [usage["added"], usage["kept"]] == pytest.approx([512 * MIB] * 2, abs=32 * MIB)
    assert usage["footprint"] > GIB
