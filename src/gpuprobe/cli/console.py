"""What the commands say on standard error, and how they end."""

import os
import re
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, TYPE_CHECKING, Any, NoReturn, TextIO

import click

from gpuprobe._text import printable
from gpuprobe.errors import GPUProbeError
from gpuprobe.units import format_duration

if TYPE_CHECKING:
    from gpuprobe.measuring import Recorder

_LOG_INTERVAL = 60.0
_REDRAW_INTERVAL = 0.25
_ERASE = "\r\x1b[K"
_WRAP_OFF = "\x1b[?7l"
_WRAP_ON = "\x1b[?7h"


def say(message: str) -> None:
    """Write a line to standard error. If that is closed or broken, the job's result must not change."""
    with suppress(OSError):
        click.echo(f"gpuprobe: {printable(message)}", err=True)


def summarize(recorder: "Recorder") -> None:
    """Print a recording's summary. One that cannot be made must not change the job's result."""
    from gpuprobe._guard import Guard
    from gpuprobe.reports import print_summary

    with Guard(lambda error: say(f"there is no summary: {error}")):
        print_summary(recorder.recording, file=sys.stderr)


class Failure(click.ClickException):
    """Ends the command with one line and a status."""

    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.exit_code = status  # type: ignore[misc,unused-ignore]

    @classmethod
    def of(cls, error: GPUProbeError, status: int = 1) -> "Failure":
        """The library's error, with the parameters that it names in backticks spelt as options."""
        return cls(re.sub(r"`([a-z_]+)`", lambda name: "--" + name[1].replace("_", "-"), str(error)), status)

    def show(self, file: IO[Any] | None = None) -> None:
        """Say the message; click calls this as it exits."""
        say(self.message)


@contextmanager
def standard_output() -> Iterator[TextIO]:
    """Around writes to it, so that a closed or full one is a Failure. click ends quietly on a broken pipe."""
    if sys.stdout is None:
        raise Failure("cannot write to standard output: it is closed; send it to a file or /dev/null")
    try:
        yield sys.stdout
    except BrokenPipeError:
        raise
    except OSError as error:
        with suppress(OSError):  # or Python would try to write the rest as it exits, and complain
            sys.stdout.close()
        cause = error.strerror or error
        raise Failure(f"cannot write to standard output: {cause}; send it elsewhere") from None


def show(text: str = "") -> None:
    """Write a line to standard output."""
    with standard_output():
        click.echo(text)


def die_of(number: int) -> NoReturn:
    """End by a signal, as a shell must see it to stop its own script. It dumps no core."""
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(OSError):  # SIGKILL has no handler to reset
            signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
    sys.exit(128 + number)  # a container's first process survives its own signals


@contextmanager
def until_interrupted() -> Iterator[None]:
    """For commands whose normal end is Ctrl-C or SIGTERM."""
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt):
            yield
    finally:
        signal.signal(signal.SIGTERM, previous)


class _WaitingLine:
    """Says what a command waits for: one line that is redrawn on a terminal, or a line a minute in a log."""

    def __init__(self) -> None:
        on_a_terminal = sys.stderr is not None and sys.stderr.isatty()
        self._redraws = on_a_terminal and os.environ.get("TERM") != "dumb"
        self._interval = _REDRAW_INTERVAL if self._redraws else _LOG_INTERVAL
        self._start = time.monotonic()
        self._last_shown: float | None = None

    def update(self, what: str) -> None:
        """Show the line, unless it was shown a moment ago."""
        now = time.monotonic()
        if self._last_shown is not None and now - self._last_shown < self._interval:
            return
        self._last_shown = now
        waited = now - self._start
        line = f"waiting for {what}" if waited < 1 else f"waiting {format_duration(round(waited))} for {what}"
        if self._redraws:  # with wrapping off, so that the terminal itself cuts a long line
            click.echo(f"{_ERASE}{_WRAP_OFF}gpuprobe: {printable(line)}{_WRAP_ON}", err=True, nl=False)
        else:
            say(line)

    def erase(self) -> None:
        """Take the line off a terminal."""
        if self._redraws and self._last_shown is not None:
            click.echo(_ERASE, err=True, nl=False)


@contextmanager
def waiting_line() -> Iterator[Callable[[str], None]]:
    """An `on_wait` that tells the user what the command waits for."""
    line = _WaitingLine()
    try:
        yield line.update
    finally:
        line.erase()
