"""JAX's statistics as XLA gives them, over raw driver calls. `cuda_async` has no `pool_bytes`."""

import sys
import types

import gpuwork

import gpuprobe
from program_tools import MIB

POOL = 18_000


class Device:
    platform, local_hardware_id = "gpu", 0

    def __init__(self, reports_its_pool):
        self.stats = {"num_allocs": 0, "bytes_in_use": 0, "peak_bytes_in_use": 0}
        self._pool, self._reports_its_pool = None, reports_its_pool
        sys.modules["jax"] = types.SimpleNamespace(local_devices=lambda: [self])
        started = types.SimpleNamespace(backends_are_initialized=lambda: bool(self._pool))
        sys.modules["jax._src.xla_bridge"] = started

    def memory_stats(self):
        pool = {"pool_bytes": POOL * MIB, "peak_pool_bytes": POOL * MIB}
        return self.stats | pool if self._reports_its_pool else dict(self.stats)

    def use(self, mib, keep=0):
        self._pool = self._pool or gpuwork.alloc(POOL)
        self.stats["num_allocs"] += 1
        high = self.stats["bytes_in_use"] + mib * MIB
        self.stats["peak_bytes_in_use"] = max(self.stats["peak_bytes_in_use"], high)
        self.stats["bytes_in_use"] += keep * MIB


def spans(reports_its_pool):
    device, found = Device(reports_its_pool), {}

    def measured(name, work):
        with gpuprobe.measure() as usage:
            work(usage)
        sizes = [None if size is None else size // MIB for size in (usage.added, usage.kept)]
        found[name] = [*sizes, usage.lower_bound]

    measured("first", lambda _: device.use(2))
    measured("new high, then lower", lambda usage: (device.use(9000), usage.added, device.use(10)))
    measured("lower", lambda _: device.use(8192))
    measured("lower, some kept", lambda _: device.use(8192, keep=100))
    measured("raw", lambda _: gpuwork.alloc(300))
    measured("idle", lambda _: None)
    return found


def leave(reports_its_pool):
    Device(reports_its_pool).use(2)
    try:
        gpuprobe.hold(leave="1GiB")
    except gpuprobe.NoFreeGPU as error:
        return str(error), gpuprobe.sharing.leases()
    return None
