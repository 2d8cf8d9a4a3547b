"""When a test's figures may depend on the tests before it, so that a second run has to confirm them."""

import sys
from collections.abc import Iterator, Sequence

import pytest

from gpuprobe import Figures
from gpuprobe.units import MIB
from pytest_gpuprobe import figures
from pytest_gpuprobe.attempt import Attempt
from pytest_gpuprobe.checks.findings import Check, Finding

RAN_TWICE = Finding("memory", "ran a second time to confirm figures; -v names them", "aside")
_SMALLEST_CONTEXT = 64 * MIB
_ANY_AMOUNT = sys.maxsize


def hidden_in_context(gpu: Figures) -> int:
    """How much of a test's memory could be passing for the context that it made. An allocator's cannot."""
    if not gpu.new_context or gpu.added_parts.pool:
        return 0
    return max(0, (figures.overhead(gpu) or 0) - _SMALLEST_CONTEXT)


def _possible_added(attempt: Attempt, first_use: int) -> Iterator[tuple[int, int]]:
    """For each GPU, the least and most that a second run could add, if `first_use` bytes may not recur."""
    after_teardown = attempt.span.usage.devices
    for uuid, gpu in attempt.before_teardown().devices.items():
        added = gpu.added or 0
        stayed = max(0, after_teardown.get(uuid, gpu).kept or 0)
        yield added - min(first_use, stayed), added + hidden_in_context(gpu)


def could_cross(attempt: Attempt, limit: int, first_use: int = _ANY_AMOUNT) -> bool:
    """Whether a second run could fall on the other side of `limit`."""
    return any(least <= limit < most for least, most in _possible_added(attempt, first_use))


def could_differ(attempt: Attempt) -> bool:
    """Whether a second run could add another amount."""
    return any(least < most for least, most in _possible_added(attempt, _ANY_AMOUNT))


def is_allowed(item: pytest.Item) -> bool:
    """Whether the test may run twice."""
    return item.get_closest_marker("gpu_run_once") is None


def doubting(checks: Sequence[Check], attempt: Attempt | None) -> list[Check]:
    """The checks that want a second run."""
    if not checks or attempt is None:
        return []
    if not attempt.succeeded or not attempt.span.eventful or figures.why_unusable(attempt.span.usage):
        return []
    return [check for check in checks if check.doubts(attempt)]


def unconfirmed(item: pytest.Item, check: Check, finding: Finding | None) -> Finding:
    """What is left of a finding, or of a pass, that a second run should have confirmed and did not."""
    cause = "a second run did not pass" if is_allowed(item) else "the test is marked gpu_run_once"
    if finding and finding.level in ("fail", "warn"):
        return Finding(finding.kind, f"{finding.message}; unconfirmed, since {cause}", "warn")
    return Finding(check.kind, f"its figures may depend on earlier tests, and {cause}", "unmeasured")
