"""`gpuprobe attach`"""

import time

import click

from gpuprobe.cli.console import say, summarize, until_interrupted
from gpuprobe.cli.options import output_option
from gpuprobe.errors import InvalidValue
from gpuprobe.units import parse_duration

_POLL = 0.1


@click.command(short_help="Record a job that is already running.")
@click.argument("pid", type=click.IntRange(1, 2**31 - 1))
@output_option
@click.option("--for", "duration", metavar="TIME", default="forever", help="Stop after this long.")
def attach(pid: int, output: str | None, duration: str) -> None:
    """Record process PID and its descendants until it ends, Ctrl-C or --for, then print a summary.

    The job is not touched. It is seen from outside, so its memory includes its context and caches.

    \b
    Examples:
      gpuprobe attach 41327 --for 5m -o job.jsonl
    """
    from gpuprobe import _process, driver, record

    seconds = parse_duration(duration)
    driver.require_linux()
    job = _process.identity(pid)
    if job is None:
        raise InvalidValue(f"there is no process {pid}; `gpuprobe status` lists those on the GPUs")
    name = _process.name(pid) or "process"
    driver.gpus()  # with no driver there is nothing to record
    where = " on simulated GPUs" if driver.simulated() else ""
    with record(output, pid=pid) as recorder, until_interrupted():
        say(f"recording {name} (pid {pid}){where}; Ctrl-C stops")
        end = time.monotonic() + seconds
        while _process.is_running(job) and time.monotonic() < end:
            time.sleep(_POLL)
    summarize(recorder)
