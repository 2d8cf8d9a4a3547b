"""`select` and `rank`: choosing among the GPUs that this process may use."""

import os
import sys

from gpuprobe.driver import Device
from gpuprobe.sharing.arguments import GPUNames
from gpuprobe.sharing.lease import Lease
from gpuprobe.sharing.query import Query
from gpuprobe.sharing.requests import OnWait, Unsatisfiable


def select(
    count: int | str = 1,
    free: int | str | None = None,
    wait: float | str = 0,
    *,
    min_count: int | None = None,
    max_load: float | None = None,
    max_memory: float | None = None,
    max_power: float | None = None,
    exclude: GPUNames | None = None,
    allow_unknown: bool = False,
    order: str = "best",
    memory_weight: float = 1.0,
    load_weight: float = 1.0,
    on_wait: OnWait | None = None,
) -> Lease:
    """Lease GPUs and point CUDA_VISIBLE_DEVICES at them. Call it before anything starts CUDA.

    Args:
        count: How many GPUs, or "all" for every one that fits.
        free: Share any GPU that has this much free. Without it, take whole idle GPUs.
        wait: How long to queue before raising NoFreeGPU: seconds, "10m" or "forever".
        min_count: Settle for this many, which makes `count` a ceiling.
        max_load: The highest load to accept, in percent.
        max_memory: The most memory in use to accept, in percent.
        max_power: The highest power draw to accept, in watts.
        exclude: `nvidia-smi` indices or UUIDs to pass over.
        allow_unknown: Accept GPUs that lack a reading that a filter needs.
        order: "best", "first", "last", "random", "load" (lowest) or "memory" (most free).
        memory_weight: The weight of free memory in the score behind "best".
        load_weight: The weight of the idle share in that score.
        on_wait: Called again and again while waiting, with a line that says what for.
    """
    frame = sys._getframe(1)
    caller = f"{os.path.realpath(frame.f_code.co_filename)}:{frame.f_lineno}"
    query = Query(
        count=count,
        free=free,
        min_count=min_count,
        max_load=max_load,
        max_memory=max_memory,
        max_power=max_power,
        exclude=exclude,
        allow_unknown=allow_unknown,
        order=order,
        memory_weight=memory_weight,
        load_weight=load_weight,
    )
    return query.lease(wait, on_wait, caller)


def rank(
    free: int | str | None = None,
    *,
    max_load: float | None = None,
    max_memory: float | None = None,
    max_power: float | None = None,
    exclude: GPUNames | None = None,
    allow_unknown: bool = False,
    order: str = "best",
    memory_weight: float = 1.0,
    load_weight: float = 1.0,
) -> list[tuple[Device, float]]:
    """The GPUs that `select` could take now, best first, each with a score from 0 to 1. Takes nothing."""
    query = Query(
        free=free,
        max_load=max_load,
        max_memory=max_memory,
        max_power=max_power,
        exclude=exclude,
        allow_unknown=allow_unknown,
        order=order,
        memory_weight=memory_weight,
        load_weight=load_weight,
    )
    try:
        return query.rank()
    except Unsatisfiable:
        return []
