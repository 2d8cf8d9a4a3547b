import functools

from caching_pool import CachingPool

from gpuprobe import driver


class Device(CachingPool):
    """Its first array takes three quarters of the card, and its peaks cannot be reset."""

    platform = "gpu"

    def __init__(self, ordinal):
        super().__init__(ordinal)
        self.local_hardware_id, self._peak, self._count = ordinal, 0, 0
        self.start()

    def take(self, size):
        if not self.reserved:
            self.grow(driver.cuda().free_memory(self.ordinal) * 3 // 4)
        pointer = super().take(size)
        self._peak, self._count = max(self._peak, self.used), self._count + 1
        return pointer

    def memory_stats(self):
        return {
            "num_allocs": self._count,
            "bytes_in_use": self.used,
            "peak_bytes_in_use": self._peak,
            "pool_bytes": self.reserved,
            "peak_pool_bytes": self.reserved,
        }


@functools.cache
def local_devices():
    """Makes a context on every card."""
    return [Device(ordinal) for ordinal in range(len(driver.cuda().uuids()))]


def backends_are_initialized():
    return bool(local_devices.cache_info().currsize)
