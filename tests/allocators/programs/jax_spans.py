import jax.numpy as jnp

import gpuprobe
from program_tools import MIB


def first_lower_and_higher():
    with gpuprobe.measure() as first:
        jnp.zeros(200 * MIB, jnp.uint8)
    with gpuprobe.measure() as lower:
        _kept = jnp.zeros(50 * MIB, jnp.uint8)
    with gpuprobe.measure() as higher:
        jnp.zeros(400 * MIB, jnp.uint8)
    return first, lower, higher
