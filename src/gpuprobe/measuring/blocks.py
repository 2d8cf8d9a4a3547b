"""`measure`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import fields
from types import TracebackType
from typing import Any, TypeVar, overload

from gpuprobe._text import printable
from gpuprobe.accounting import wording
from gpuprobe.accounting.figures import Usage
from gpuprobe.measuring.current import edge
from gpuprobe.measuring.decorating import decorate
from gpuprobe.measuring.session import Span

F = TypeVar("F", bound=Callable[..., Any])
_LIVE = {"power", *(field.name for field in fields(Usage))}


def _remarks(usage: Usage) -> list[str]:
    remarks = ["simulated" if usage.simulated else None, usage.reason, wording.attribution_note(usage)]
    if wording.is_estimate(usage, "load"):
        remarks.append(f"load is {wording.SHARED}")
    return list(filter(None, remarks))


def _peak_share(usage: Usage) -> str:
    if usage.peak is None or not usage.total:
        return wording.format_percent(None)
    return wording.sign(usage, "peak") + wording.format_percent(100 * usage.peak / usage.total)


def one_line(usage: Usage) -> str:
    """A span's main figures, and how far to trust them."""
    duration, added, mean, load = (
        wording.format_figure(usage, name) for name in ("duration", "added", "mean", "load")
    )
    line = f"{duration}, added {added}, mean {mean}, peak {_peak_share(usage)} of the GPU, load {load}"
    remarks = _remarks(usage)
    return f"{line} ({'; '.join(remarks)})" if remarks else line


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
        """Measure each call of `function`."""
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
