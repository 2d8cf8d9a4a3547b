"""`gpu_limit`: a test may add no more than a given size."""

import pytest

from gpuprobe import InvalidValue, Usage, format_size, parse_size
from gpuprobe.units import MIB
from pytest_gpuprobe import figures
from pytest_gpuprobe.attempt import Attempt
from pytest_gpuprobe.checks.findings import Finding, FindingKind
from pytest_gpuprobe.checks.second_run import could_cross

_FIRST_USE = 256 * MIB
"""A library may keep this much from its first use on, in whichever test that falls."""


def compare(kind: FindingKind, usage: Usage, limit: int, allowance: str) -> Finding | None:
    """A failure if `added` is over `limit`, which `allowance` puts in words.

    A lower bound that is inside the limit proves nothing.
    """
    gpu = figures.most_added(usage)
    if gpu.added is None or gpu.added <= limit:
        return Finding(kind, usage.reason or "", "unmeasured") if usage.lower_bound else None
    amount = format_size(gpu.added)
    if gpu.lower_bound:
        amount = f"at least {amount}"
    elif amount == format_size(limit):  # rounding hides the excess
        amount += f" and {format_size(gpu.added - limit)} more"
    message = f"GPU memory: the test added {amount}, over {allowance} ({figures.where(gpu.added_parts)})"
    return Finding(kind, message, "fail")


class LimitCheck:
    """Fails a test whose set-up and call add more than its limit."""

    kind: FindingKind = "limit"

    def __init__(self, default: int | None) -> None:
        """`default` is the limit of tests that have no marker."""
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
        """Make a faulty marker an error of its test."""
        try:
            self._limit(item)
        except InvalidValue as error:
            raise pytest.fail.Exception(f"gpu_limit: {error}", pytrace=False) from None

    def applies(self, item: pytest.Item) -> bool:
        """Whether the test has a valid limit."""
        try:
            return self._limit(item) is not None
        except InvalidValue:
            return False

    def doubts(self, attempt: Attempt) -> bool:
        """Whether a second run could fall on the other side of the limit."""
        limit = self._limit(attempt.item)
        return limit is not None and could_cross(attempt, limit, _FIRST_USE)

    def judge(self, attempt: Attempt, report: pytest.TestReport) -> Finding | None:
        """A failure if the test went over its limit."""
        limit = self._limit(attempt.item)
        if limit is None or not attempt.span.eventful:
            return None
        return compare(self.kind, attempt.before_teardown(), limit, f"its limit of {format_size(limit)}")
