"""`hold`: memory set aside in the CUDA driver, under a lease.

`acquiring` waits for the memory and returns the user's `handle`. Both work on `leased_memory`, which keeps
the ledger in step with the driver's `blocks`, the `load` on them, and the `caches` that `leave=` fills.
"""

from gpuprobe.sharing.holds.acquiring import hold
from gpuprobe.sharing.holds.handle import Hold

__all__ = ["Hold", "hold"]
