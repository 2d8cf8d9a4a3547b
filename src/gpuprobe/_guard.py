"""Keeps gpuprobe's own failures from the job, and lets the job's own exceptions through."""

import logging
import signal
import traceback
from collections.abc import Callable
from types import TracebackType

from gpuprobe._text import printable


def warn(problem: str) -> None:
    """Tell the user, through the `gpuprobe` logger."""
    logging.getLogger("gpuprobe").warning("gpuprobe: %s", printable(problem))


def _code_of(handler: Callable[..., object]) -> object:
    """The code that runs first when a function, a partial or a callable object is called."""
    target = getattr(handler, "func", handler)
    return getattr(target, "__code__", None) or getattr(type(target).__call__, "__code__", None)


def interrupts(error: BaseException) -> bool:
    """Whether `error` must reach the job: Ctrl-C, an exit, or whatever one of its signal handlers raised."""
    if not isinstance(error, Exception):
        return True
    handlers = [signal.getsignal(number) for number in signal.valid_signals()]
    codes = {_code_of(handler) for handler in handlers if callable(handler)}
    return any(frame.f_code in codes for frame, _ in traceback.walk_tb(error.__traceback__))


class Guard:
    """A `with` block of our own code inside the job. A failure in it goes to `on_failure`, and no further.

    A guard has no state, so one can be made once and entered again and again, also from several threads.
    """

    __slots__ = ("_on_failure",)

    def __init__(self, on_failure: Callable[[Exception], object] | None = None) -> None:
        self._on_failure = on_failure

    def __enter__(self) -> None:
        pass

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> bool:
        if not isinstance(error, Exception) or interrupts(error):
            return False
        if self._on_failure:
            self._on_failure(error)
        return True


def attempt(what: str) -> Guard:
    """A guard that warns that we cannot do `what`."""
    return Guard(lambda error: warn(f"cannot {what} ({error!r}); the job goes on"))
