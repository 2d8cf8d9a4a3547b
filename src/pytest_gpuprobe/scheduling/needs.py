"""The `gpu_needs` marker."""

from dataclasses import dataclass

import pytest

from gpuprobe import InvalidValue, parse_size


@dataclass(frozen=True)
class GpuNeeds:
    """What a test needs: `memory` bytes on each of `count` GPUs, and perhaps no other job on them."""

    memory: int = 0
    count: int = 1
    exclusive: bool = False


def marked_needs(item: pytest.Item) -> GpuNeeds | None:
    """What a test's marker says, if it has one. Raises `InvalidValue`."""
    marker = item.get_closest_marker("gpu_needs")
    if marker is None:
        return None
    try:
        return _parse(*marker.args, **marker.kwargs)
    except TypeError:
        raise InvalidValue('it takes memory, count and exclusive, as in gpu_needs(memory="8GiB")') from None


def _parse(memory: int | str | None = None, count: int = 1, exclusive: bool = False) -> GpuNeeds:
    if isinstance(count, bool) or not isinstance(count, int) or count < 1:
        raise InvalidValue(f"count={count!r} is not a number of GPUs; write 1 or more")
    return GpuNeeds(0 if memory is None else parse_size(memory), count, bool(exclusive))
