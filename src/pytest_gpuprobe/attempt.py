"""What is known of one run of a test."""

from dataclasses import dataclass, field
from typing import Any

import pytest

from gpuprobe import Usage
from gpuprobe.accounting import combine
from gpuprobe.measuring import Span


@dataclass
class Attempt:
    """One run of a test, from its set-up to its teardown. The tracker fills it in, and checks read it."""

    item: pytest.Item
    span: Span
    phases: list[Span]
    """Set-up, call and teardown, as far as they have begun. Empty if nothing needs their figures."""
    since: float
    """The time from which new processes are the test's own, not a wider fixture's."""
    has_fixtures: bool = False
    """Without any of its own, a test's set-up and teardown run no code that is worth a fresh reading."""
    called: bool = False
    passed: bool = True
    """No phase or subtest has failed or been skipped."""
    out_of_memory: bool = False
    other_failure: bool = False
    failures: list[pytest.ExceptionInfo[BaseException]] = field(default_factory=list)
    """The exceptions whose frames may still hold memory."""
    failed_fixtures: list[tuple[pytest.FixtureDef[Any], Any]] = field(default_factory=list)
    """The wider fixtures whose set-up raised, each with its request."""
    ended: bool = False

    @property
    def succeeded(self) -> bool:
        """Whether the test was called and passed. Under `--setup-only` it passes without a call."""
        return self.called and self.passed

    def open_spans(self) -> list[Span]:
        """The spans that end with the test: its latest phase, and its own."""
        return [*self.phases[-1:], self.span]

    def before_teardown(self) -> Usage:
        """The figures of set-up and call.

        They are worked out anew, since teardown may show that what passed for a new context was the test's.
        """
        return combine((phase.revised() for phase in self.phases if phase.name != "teardown"), "then")
