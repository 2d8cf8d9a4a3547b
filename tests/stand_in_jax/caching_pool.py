"""Under the JAX stand-in: a caching allocator on gpuprobe's driver, and arrays that live in it."""

import math
import weakref

from gpuprobe import OutOfMemory, driver


class CachingPool:
    """It takes a segment from the driver only when none has room, and gives back empty ones only on need."""

    def __init__(self, ordinal):
        self.ordinal, self.used, self.reserved = ordinal, 0, 0
        self._segments = {}
        self._retained = False

    def start(self):
        if not self._retained:
            driver.cuda().retain(self.ordinal)
            self._retained = True

    def grow(self, size):
        self.start()
        size = driver.whole_pages(size)
        try:
            pointer = driver.cuda().allocate(self.ordinal, size)
        except OutOfMemory:
            self.release()
            pointer = driver.cuda().allocate(self.ordinal, size)
        self._segments[pointer] = [size, 0]
        self.reserved += size
        return pointer

    def take(self, size):
        roomy = [
            (whole, pointer) for pointer, (whole, used) in self._segments.items() if whole - used >= size
        ]
        pointer = min(roomy)[1] if roomy else self.grow(size)
        self._segments[pointer][1] += size
        self.used += size
        return pointer

    def give(self, pointer, size):
        self._segments[pointer][1] -= size
        self.used -= size

    def release(self):
        for pointer, (whole, used) in list(self._segments.items()):
            if not used:
                driver.cuda().free(self.ordinal, pointer)
                self.reserved -= whole
                del self._segments[pointer]


class Array:
    def __init__(self, pool, shape, item_size):
        self.shape = tuple(shape) if isinstance(shape, tuple | list) else (shape,)
        self.pool, self.item_size = pool, item_size
        size = max(512, -(-math.prod(self.shape) * item_size // 512) * 512)
        weakref.finalize(self, pool.give, pool.take(size), size).atexit = False

    def block_until_ready(self):
        return self
