import jax.numpy as jnp
import pytest

from suite_tools import KEPT, MIB


def test_larger():
    jnp.zeros(9000 * MIB, jnp.uint8)


@pytest.mark.gpu_limit("1GiB")
def test_unseen():
    jnp.zeros(8192 * MIB, jnp.uint8)


@pytest.mark.gpu_limit("1GiB")
def test_keeps():
    KEPT.append(jnp.zeros(2048 * MIB, jnp.uint8))
