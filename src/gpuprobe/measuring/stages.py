"""`stage` and `mark`."""

import os
from collections.abc import Callable
from contextlib import suppress
from types import TracebackType
from typing import Any, TypeVar, overload

from gpuprobe import driver
from gpuprobe.allocators import being_compiled
from gpuprobe.errors import RecordingError
from gpuprobe.measuring.current import edge
from gpuprobe.measuring.decorating import decorate
from gpuprobe.measuring.recorder import INHERITED, RUNNING, Recorder
from gpuprobe.measuring.session import Span
from gpuprobe.recording.writer import RecordingFile

F = TypeVar("F", bound=Callable[..., Any])

_looked_for_inherited = False
_forked_with_cuda = False


def _join_inherited_recording() -> None:
    if address := os.environ.get(INHERITED):
        with suppress(RecordingError):  # whoever was recording has gone
            Recorder(RecordingFile(address, existing=True), nested=True).start()


def _is_recording() -> bool:
    global _looked_for_inherited
    if being_compiled():
        return False
    if not _looked_for_inherited:
        _looked_for_inherited = True
        _join_inherited_recording()
    return bool(RUNNING)


class Stage:
    """A named span in every running recording. A context manager and a decorator."""

    __slots__ = ("_name", "_spans")

    def __init__(self, name: str) -> None:
        self._name = name
        self._spans: list[Span | None] = []

    def __enter__(self) -> None:
        span = Span(self._name) if _is_recording() else None
        if span:
            edge(begin=(span,), quick=True)
        self._spans.append(span)

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if span := self._spans.pop():
            edge(end=(span,), quick=True)
            for recorder in RUNNING:
                if recorder.on_stage:
                    recorder.on_stage(span)

    def __call__(self, function: F) -> F:
        """Make each call of `function` a run of this stage."""
        return decorate(function, lambda: Stage(self._name))


@overload
def stage(name: str) -> Stage: ...
@overload
def stage(name: F) -> F: ...
def stage(name: str | F) -> Stage | F:
    """Name a block or a function in the recording. Stages nest, and do nothing when nothing records."""
    return Stage(name.__name__)(name) if callable(name) else Stage(str(name))


def mark(name: str) -> None:
    """`mark` on the newest running recorder, if there is one."""
    if _is_recording():
        RUNNING[-1].mark(name)


def _before_fork() -> None:
    global _forked_with_cuda
    _forked_with_cuda = INHERITED in os.environ and not driver.simulated() and driver.cuda().started()


def _after_fork() -> None:
    """A fork made after CUDA started, such as a data loader's worker, cannot use it, so needs no sampler."""
    global _looked_for_inherited
    _looked_for_inherited = _forked_with_cuda
    RUNNING.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork)
