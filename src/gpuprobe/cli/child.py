"""Runs a command so that it cannot tell that gpuprobe stands between it and the shell."""

import errno
import os
import queue
import shutil
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress

from gpuprobe.cli.console import Failure, die_of

_PASSED_ON = ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2", "SIGALRM")
_WITNESS = """\
import signal, sys
for line in sys.stdin:
    print(int(bool(signal.sigtimedwait([int(line)], 0.02))), flush=True)
"""


class _Witness:
    """A member of our process group that tells whether a signal went to the whole group or to us alone.

    The kernel does not say. Passing on a signal that the command got too would be a second Ctrl-C, which
    breaks off its clean-up.
    """

    def __init__(self, numbers: Sequence[int]) -> None:
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
        try:
            self.process = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", _WITNESS],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                bufsize=0,
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def got(self, number: int) -> bool:
        """Whether the witness has had this signal too."""
        assert self.process.stdin and self.process.stdout
        with suppress(OSError):
            self.process.stdin.write(b"%d\n" % number)
            return bool(self.process.stdout.readline() == b"1\n")
        return False

    def close(self) -> None:
        """End the witness's process."""
        with self.process:
            self.process.kill()


def _heeded() -> list[int]:
    """What we were told to ignore, as by nohup, stays ignored, and the command must inherit it so."""
    numbers = [getattr(signal, name) for name in _PASSED_ON]
    return [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]


def check_runnable(program: str) -> None:
    """Raise a Failure now, so that a mistyped name neither waits in the queue nor replaces a recording."""
    if not shutil.which(program, os.F_OK):
        raise Failure(f"cannot run {program!r}: there is no such program; check its name and PATH", 127)
    if not shutil.which(program):
        raise Failure(f"cannot run {program!r}: it is not executable; use chmod +x, or an interpreter", 126)


def _start(command: Sequence[str], environment: Mapping[str, str]) -> "subprocess.Popen[bytes]":
    try:
        return subprocess.Popen(command, env=environment, close_fds=False)
    except OSError as error:
        if error.errno == errno.ENOEXEC:  # a script with no #! line, which a shell would run itself
            return _start(["/bin/sh", "-c", 'exec "$@"', "sh", *command], environment)
        status = 127 if isinstance(error, FileNotFoundError) else 126
        raise Failure(f"cannot run {command[0]!r}: {error.strerror}", status) from None


def _got_it_too(pid: int, number: int, witness: _Witness) -> bool:
    """Whether a signal went to our whole process group, and the command is still in that."""
    return witness.got(number) and os.getpgid(pid) == os.getpgrp()


def run_to_end(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """The command's status, or minus the signal that killed it.

    The handlers stay afterwards, so that a late signal cannot cut short the recording or change the status.
    """
    arrived: queue.SimpleQueue[int] = queue.SimpleQueue()
    numbers = _heeded()
    for number in (*numbers, signal.SIGCHLD):
        signal.signal(number, lambda number, frame: arrived.put(number))
    witness = _Witness(numbers)
    try:
        child = _start(command, environment)
        while child.poll() is None:
            with suppress(queue.Empty):
                number = arrived.get(timeout=0.25)  # a signal that lands on another thread does not wake us
                if number != signal.SIGCHLD and not _got_it_too(child.pid, number, witness):
                    child.send_signal(number)
        return child.returncode
    finally:
        witness.close()


def end_at_next_signal(status: int) -> None:
    """From now on a signal ends us at once, with the command's `status`. Nothing may be left to clean up."""

    def end(number: int, frame: object) -> None:
        if status < 0:
            die_of(-status)
        os._exit(status)  # an exception could be swallowed on its way out

    for number in _heeded():
        signal.signal(number, end)
