"""Runs the `gpuprobe` command as a user does."""

import os
import select
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

GPUPROBE = [sys.executable, "-m", "gpuprobe"]
PROGRAMS = Path(__file__).parent / "programs"

# A suite started in a script's background ignores Ctrl-C, and the commands would inherit that.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)


def gpuprobe(*arguments, **options):
    command = [*GPUPROBE, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


@contextmanager
def started(*arguments, **options):
    """In a process group of its own, which is killed afterwards."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [*GPUPROBE, *map(str, arguments)]
    with subprocess.Popen(command, text=True, start_new_session=True, **pipes | options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def program(name, *arguments):
    """The end of a `gpuprobe run` command line that runs `programs/<name>`."""
    return "--", sys.executable, PROGRAMS / name, *arguments


def read_until(terminal, text):
    seen = b""
    while text.encode() not in seen:
        assert select.select([terminal], [], [], 60)[0], seen
        seen += os.read(terminal, 4096)
    return seen.decode()
