"""`gpu_limit`."""

import pytest

from gpuprobe import Figures, InvalidValue, Usage, format_size, parse_size
from pytest_gpuprobe.checks.findings import Finding, Kind, largest, where
from pytest_gpuprobe.tracking import Attempt

_FIRST_USE = 256 * 2**20
"""A library may keep this much from its first use on, in whichever test that falls."""
_SMALLEST_CONTEXT = 64 * 2**20


def hidden_in_context(card: Figures) -> int:
    """How much of a test's memory could be passing for the context that it made. A pool's cannot."""
    if not card.new_context or card.added_parts.pool or card.footprint is None or card.peak is None:
        return 0
    return max(0, card.footprint - card.peak - _SMALLEST_CONTEXT)


def depends_on_order(usage: Usage, stayed: Usage, limit: int | None, first_use: float) -> bool:
    """Whether a later run could fall on the other side of `limit`; with no limit, whether it could differ."""
    for uuid, card in usage.devices.items():
        added = card.added or 0
        lowest = added - min(first_use, max(0, stayed.devices.get(uuid, card).kept or 0))
        highest = added + hidden_in_context(card)
        if lowest < highest if limit is None else lowest <= limit < highest:
            return True
    return False


def over(kind: Kind, usage: Usage, limit: int, allowance: str) -> Finding | None:
    card = largest(usage, "added")
    if card.added is None or card.added <= limit:
        return Finding(kind, usage.reason or "", "unmeasured") if usage.lower_bound else None
    amount = "at least " * card.lower_bound + format_size(card.added)
    if amount == format_size(limit):
        amount += f" and {format_size(card.added - limit)} more"
    message = f"GPU memory: the test added {amount}, over {allowance} ({where(card.added_parts)})"
    return Finding(kind, message, "fail")


class LimitCheck:
    kind: Kind = "limit"

    def __init__(self, default: int | None) -> None:
        self._default = default

    def _limit(self, item: pytest.Item) -> int | None:
        marker = item.get_closest_marker("gpu_limit")
        if marker is None:
            return self._default
        sizes = [*marker.args, *marker.kwargs.values()]
        if len(sizes) != 1:
            raise InvalidValue('give one size, as in gpu_limit("2GiB"), or None for no limit')
        return None if sizes[0] is None else parse_size(sizes[0])

    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        try:
            self._limit(item)
        except InvalidValue as error:
            raise pytest.fail.Exception(f"gpu_limit: {error}", pytrace=False) from None

    def applies(self, item: pytest.Item) -> bool:
        try:
            return self._limit(item) is not None
        except InvalidValue:
            return False

    def doubts(self, attempt: Attempt) -> bool:
        return depends_on_order(
            attempt.before_teardown(), attempt.span.usage, self._limit(attempt.item), _FIRST_USE
        )

    def judge(self, attempt: Attempt, report: pytest.TestReport) -> Finding | None:
        limit = self._limit(attempt.item)
        if limit is None or not attempt.span.eventful:
            return None
        return over(self.kind, attempt.before_teardown(), limit, f"its limit of {format_size(limit)}")
