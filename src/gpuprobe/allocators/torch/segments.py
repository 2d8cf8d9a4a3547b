"""The segments that torch has taken from the driver, and the blocks in them."""

from typing import Any, NamedTuple

PoolId = tuple[int, int]
_COMMON_POOL: PoolId = (0, 0)


class Segment(NamedTuple):
    """One allocation from the driver, which torch has cut into blocks."""

    stream: int
    private_pool: PoolId | None
    small: bool
    """It serves only requests of up to 1 MiB."""
    expandable: bool
    free_blocks: list[int]
    used_blocks: list[int]
    """The sizes that were asked for."""


def _segment(raw: dict[str, Any]) -> Segment:
    pool = raw.get("segment_pool_id", _COMMON_POOL)
    return Segment(
        stream=raw["stream"],
        private_pool=None if pool == _COMMON_POOL else pool,
        small=raw["segment_type"] == "small",
        expandable=raw.get("is_expandable", False),
        free_blocks=[block["size"] for block in raw["blocks"] if block["state"] == "inactive"],
        used_blocks=[block["requested_size"] for block in raw["blocks"] if block["state"] != "inactive"],
    )


def segments(torch: Any, ordinal: int) -> list[Segment] | None:
    """A GPU's segments, at a cost of about 1 ms for 1,000 blocks. None under cudaMallocAsync."""
    if torch.cuda.get_allocator_backend() != "native":
        return None
    try:
        found = torch.cuda.memory_snapshot(include_traces=False)
    except TypeError:  # an older torch always includes the user's memory history
        found = torch.cuda.memory_snapshot()
    return [_segment(raw) for raw in found if raw["device"] == ordinal]
