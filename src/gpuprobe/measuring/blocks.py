"""`measure`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import fields
from types import TracebackType
from typing import Any, TypeVar, overload

from gpuprobe._text import printable
from gpuprobe.accounting.figures import Usage
from gpuprobe.accounting.wording import SHARED, attribution_note, format_figure, format_percent, is_estimate
from gpuprobe.measuring.decorating import decorate
from gpuprobe.measuring.session import Span, edge

F = TypeVar("F", bound=Callable[..., Any])
_LIVE = {"power", *(field.name for field in fields(Usage))}


def one_line(usage: Usage) -> str:
    share = 100 * usage.peak / usage.total if usage.peak is not None and usage.total else None
    peak = "~" * (share is not None and is_estimate(usage, "peak")) + format_percent(share)
    notes = [
        "simulated" if usage.simulated else None,
        usage.reason,
        attribution_note(usage),
        f"load is {SHARED}" if is_estimate(usage, "load") else None,
    ]
    duration, added, mean, load = (
        format_figure(usage, name) for name in ("duration", "added", "mean", "load")
    )
    line = f"{duration}, added {added}, mean {mean}, peak {peak} of the card, load {load}"
    return f"{line} ({'; '.join(filter(None, notes))})" if any(notes) else line


class LiveUsage(Usage):
    """A span's figures. While the span runs, each is read afresh."""

    def __init__(self, span: Span) -> None:
        self._span = span

    def __getattribute__(self, name: str) -> Any:
        return getattr(self._span.usage, name) if name in _LIVE else super().__getattribute__(name)

    def __reduce__(self) -> tuple[Callable[..., Usage], tuple[object, ...]]:
        usage = self._span.usage
        return Usage, tuple(getattr(usage, field.name) for field in fields(usage))

    def __repr__(self) -> str:
        return f"<GPU usage: {one_line(self._span.usage)}>"


class Measure:
    """Silent as a context manager. As a decorator it prints one line to stderr for each call."""

    def __init__(self, name: str | None) -> None:
        self._name = name
        self._spans: list[Span] = []

    def __enter__(self) -> LiveUsage:
        span = Span(self._name or "", "measure", recorded=False)
        edge(begin=(span,))
        self._spans.append(span)
        return LiveUsage(span)

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        edge(end=(self._spans.pop(),))

    def __call__(self, function: F) -> F:
        name = self._name or getattr(function, "__qualname__", repr(function))
        return decorate(function, lambda: _printing(name))


@contextmanager
def _printing(name: str) -> Iterator[None]:
    measuring = Measure(name)
    usage = measuring.__enter__()
    try:
        yield
    finally:
        measuring.__exit__(None, None, None)
        with suppress(OSError, ValueError):  # stderr may be closed
            print(f"gpuprobe: {printable(name)}: {one_line(usage)}", file=sys.stderr)


@overload
def measure(name: str | None = None) -> Measure: ...
@overload
def measure(name: F) -> F: ...
def measure(name: str | F | None = None) -> Measure | F:
    """Measure a block (`with measure() as usage`) or a function (`@measure`, `@measure("name")`)."""
    return Measure(None)(name) if callable(name) else Measure(name)
