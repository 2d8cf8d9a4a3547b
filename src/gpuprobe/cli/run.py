"""`gpuprobe run`"""

import os
from contextlib import ExitStack
from typing import Any

import click

from gpuprobe.cli.console import Failure, die_of, say, summarize, waiting_line
from gpuprobe.cli.options import given, output_option, selection_options
from gpuprobe.errors import GPUProbeError, RecordingError

_OWN_FAILURE = 125
"""As with `env` and `timeout`, so that it is not mistaken for the command's status."""


def _check_output(output: str) -> None:
    """Finding out after hours in the queue would be too late, and opening it now would empty it."""
    from gpuprobe.reports.files import check_writable, is_recording

    path = os.path.expanduser(output)
    check_writable(path)
    if os.path.isfile(path) and os.path.getsize(path) and not is_recording(path):
        raise RecordingError(f"{path} is not a gpuprobe recording; choose another name, or remove it")


def _lease(stack: ExitStack, wait: float | str = 0, **query: Any) -> dict[str, str]:
    """Lease GPUs until `stack` closes. Returns the variables by which the command inherits the lease."""
    from gpuprobe.sharing import Query

    with waiting_line() as on_wait:
        lease = stack.enter_context(Query(**query).lease(wait, on_wait))
    inherited = lease.bequeath()
    say(f"running on {lease}")
    return inherited


@click.command(
    short_help="Run a command on free GPUs and record it.",
    context_settings={"allow_interspersed_args": False},
)
@click.option("--select", "count", metavar="N|all", help="Lease this many GPUs. Any filter implies 1.")
@selection_options
@output_option
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def run(command: tuple[str, ...], output: str | None, **options: Any) -> None:
    """Run COMMAND, record its use of GPUs, and print a summary to standard error.

    COMMAND keeps its input, output, signals and exit status. If gpuprobe cannot start it, the status is 125
    (no GPUs, or a bad value), 126 (not executable) or 127 (not found).

    \b
    Examples:
      gpuprobe run -- python train.py
      gpuprobe run --select 2 --wait forever -o run.jsonl -- torchrun --nproc-per-node 2 train.py
      gpuprobe run --free 10GiB --wait 30m -- pytest
    """
    from gpuprobe import driver, record
    from gpuprobe.cli.child import check_runnable, end_at_next_signal, run_to_end

    check_runnable(command[0])
    wanted = given(options)
    with ExitStack() as stack:
        try:
            driver.require_linux()
            if output is not None and "wait" in wanted:
                _check_output(output)
            inherited = _lease(stack, **wanted) if wanted else {}
            recorder = stack.enter_context(record(output))
        except GPUProbeError as error:
            raise Failure.of(error, _OWN_FAILURE) from None
        status = run_to_end(command, os.environ | inherited | recorder.child_environment())
    end_at_next_signal(status)
    summarize(recorder)
    if status < 0:
        die_of(-status)
    raise click.exceptions.Exit(status)
