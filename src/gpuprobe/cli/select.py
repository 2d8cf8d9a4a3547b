"""`gpuprobe select`"""

from typing import Any

import click

from gpuprobe.cli.console import say, show, waiting_line
from gpuprobe.cli.options import given, selection_options


@click.command(short_help="Print a value for CUDA_VISIBLE_DEVICES.")
@click.argument("count", metavar="[N|all]", default="1")
@selection_options
def select(wait: str | None, **options: Any) -> None:
    """Print a value for CUDA_VISIBLE_DEVICES that names N free GPUs.

    It takes no lease, so two callers can get the same answer; `gpuprobe run --select` prevents that.

    \b
    Examples:
      gpus=$(gpuprobe select 2) && CUDA_VISIBLE_DEVICES=$gpus python train.py
      gpuprobe select all --free 10GiB --max-load 50
    """
    from gpuprobe import driver, sharing

    with waiting_line() as on_wait:
        devices = sharing.Query(**given(options)).choose(0 if wait is None else wait, on_wait)
    if driver.simulated():
        say("these GPUs are simulated")
    show(sharing.visible_value([device.uuid for device in devices]))
