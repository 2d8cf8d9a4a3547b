"""A stand-in for JAX on a GPU."""

from jax._src.xla_bridge import local_devices

devices = local_devices


def default_backend():
    return local_devices()[0].platform
