from caching_pool import Array

from jax import local_devices

uint8, float32 = 1, 4


def zeros(shape, dtype=float32):
    return Array(local_devices()[0], shape, dtype)


ones = zeros
