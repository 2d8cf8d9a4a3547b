import jax
import jax.numpy as jnp

import gpuprobe
from program_tools import MIB


def array(mib):
    return jnp.zeros(mib * MIB, jnp.uint8).block_until_ready()


def kept_array(mib):
    """The span around it, or None if JAX does not use the GPU."""
    if jax.default_backend() != "gpu":
        return None
    array(2)
    with gpuprobe.measure() as usage:
        _kept = array(mib)
    return usage
