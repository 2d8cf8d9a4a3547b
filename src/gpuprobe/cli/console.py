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


def say(message: str) -> None:
    """A closed or broken standard error must not change a job's result."""
    with suppress(OSError):
        click.echo(f"gpuprobe: {printable(message)}", err=True)


def summarize(recorder: "Recorder") -> None:
    """A summary that cannot be made must not change a job's result either."""
    from gpuprobe.reports import print_summary

    try:
        print_summary(recorder.recording, file=sys.stderr)
    except Exception as error:
        say(f"there is no summary: {error}")


class Failure(click.ClickException):
    """Ends the command with one line and a status."""

    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.exit_code = status  # type: ignore[misc,unused-ignore]

    @classmethod
    def of(cls, error: GPUProbeError, status: int = 1) -> "Failure":
        """The library puts its parameters' names in backticks; here they are options."""
        return cls(re.sub(r"`([a-z_]+)`", lambda name: "--" + name[1].replace("_", "-"), str(error)), status)

    def show(self, file: IO[Any] | None = None) -> None:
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
    with standard_output():
        click.echo(text)


def die_of(number: int) -> NoReturn:
    """End by a signal, as a shell must see it to stop its own script. No core of ours is dumped."""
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


@contextmanager
def waiting_line() -> Iterator[Callable[[str], None]]:
    """An `on_wait` that redraws one line on a terminal, and writes a line a minute to a log."""
    live = sys.stderr is not None and sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
    start = time.monotonic()
    shown: float | None = None

    def show(what: str) -> None:
        nonlocal shown
        now = time.monotonic()
        if shown is not None and now - shown < (_REDRAW_INTERVAL if live else _LOG_INTERVAL):
            return
        waited = "" if now - start < 1 else f" {format_duration(round(now - start))}"
        shown, line = now, f"waiting{waited} for {what}"
        if live:  # with wrapping off, so that the terminal itself cuts a long line
            click.echo(f"\r\x1b[K\x1b[?7lgpuprobe: {printable(line)}\x1b[?7h", err=True, nl=False)
        else:
            say(line)

    try:
        yield show
    finally:
        if live and shown is not None:
            click.echo("\r\x1b[K", err=True, nl=False)
