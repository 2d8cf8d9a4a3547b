"""Questions about a test's figures that several features ask. Pure."""

from gpuprobe import Figures, Usage, format_size
from gpuprobe.accounting import Parts


def where(parts: Parts) -> str:
    """Where memory was, such as `32 MiB allocated through a framework, 512 MiB in child processes`."""
    places = {
        "allocated through a framework": parts.pool,
        "allocated directly from CUDA": parts.outside,
        "in child processes": parts.children,
    }
    return ", ".join(f"{format_size(size)} {place}" for place, size in places.items() if size > 0)


def most_added(usage: Usage) -> Figures:
    """The figures of the GPU with the largest `added`."""
    return max(usage.devices.values(), key=lambda gpu: gpu.added or 0, default=usage)


def most_kept(usage: Usage) -> Figures:
    """The figures of the GPU with the largest `kept`."""
    return max(usage.devices.values(), key=lambda gpu: gpu.kept or 0, default=usage)


def left_memory(usage: Usage) -> bool:
    """Whether any GPU has more in use than at the start."""
    return any((gpu.kept or 0) > 0 for gpu in usage.devices.values())


def may_have_left(usage: Usage) -> int:
    """The most bytes that can have been left on one GPU.

    Memory that was made along with a context of unknown size passes for that context until it is freed.
    """
    most = 0
    for gpu in usage.devices.values():
        left = gpu.footprint if gpu.new_context else gpu.kept
        most = max(most, left or 0)
    return most


def left_only_in_allocators(usage: Usage) -> bool:
    """Whether the allocators' counters have all that was left, so that they will show it being freed."""
    for gpu in usage.devices.values():
        if gpu.new_context or gpu.kept_parts.outside > 0 or gpu.kept_parts.children > 0:
            return False
    return True


def overhead(gpu: Figures) -> int | None:
    """The footprint that was not in use: context, caches and holds. None without a footprint."""
    if not gpu.footprint or gpu.peak is None:
        return None
    return max(0, gpu.footprint - gpu.peak)


def why_unusable(usage: Usage) -> str | None:
    """Why no verdict can rest on these figures, if none can."""
    if usage.kept is None:
        return usage.reason or "the driver gave no figures"
    if usage.attribution == "device" and usage.shared:
        return "the driver does not say whose memory is whose, and others were on the GPU"
    return None
