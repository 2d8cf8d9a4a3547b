"""`gpuprobe hold`"""

import math
import os
import time
from contextlib import ExitStack
from typing import TYPE_CHECKING

import click

from gpuprobe.cli.console import say, until_interrupted, waiting_line
from gpuprobe.cli.options import wait_option
from gpuprobe.errors import InvalidValue
from gpuprobe.units import format_duration, parse_duration

if TYPE_CHECKING:
    from gpuprobe.driver import GPU
    from gpuprobe.sharing import Hold

_STEP = 0.1


def _require_usable(gpu: "GPU", usable: "list[GPU]") -> None:
    if gpu not in usable:
        cause = f"out of order ({gpu.error})" if gpu.error else "outside CUDA_VISIBLE_DEVICES"
        raise InvalidValue(f"{gpu.label} is {cause}; choose another with --device")


def _choose(names: tuple[str, ...]) -> list[str]:
    """UUIDs, smallest GPU first: an impossible size then fails at once, and two holds cannot deadlock."""
    from gpuprobe import driver, sharing

    gpus = driver.gpus()
    usable = sharing.usable(gpus)
    if not names:
        return [usable[0].uuid]
    everything = "all" in (name.strip().lower() for name in names)
    chosen = set(usable if everything else (found[0] for found in sharing.find_gpus(names, gpus)))
    if not chosen:
        raise InvalidValue("--device is empty; give indices as `gpuprobe status` shows them, UUIDs, or all")
    for gpu in chosen:
        _require_usable(gpu, usable)
    return [gpu.uuid for gpu in sorted(chosen, key=lambda gpu: (gpu.total or 0, gpu.index, gpu.uuid))]


def _keep(holds: "list[Hold]", seconds: float, gathering: bool) -> None:
    end = time.monotonic() + seconds
    while (left := end - time.monotonic()) > 0:
        time.sleep(min(left, _STEP))  # short, since a signal to another thread does not end a sleep
        if gathering:
            for each in holds:
                each.gather()


def _describe(holds: "list[Hold]") -> str:
    return ", ".join(map(str, holds))


def _how_long(seconds: float) -> str:
    return "until Ctrl-C" if math.isinf(seconds) else f"for {format_duration(seconds)}"


@click.command(short_help="Hold GPU memory for a while.")
@click.argument("size", metavar="[SIZE]", nargs=-1)
@click.option("--leave", metavar="SIZE", help="Hold all free memory but this much.")
@click.option("--device", metavar="GPUS", multiple=True, help="Indices as in `status`, UUIDs, or all.")
@wait_option
@click.option("--for", "duration", metavar="TIME", default="1h", show_default=True, help="When to let go.")
@click.option("--load", metavar="PERCENT", default="0", help="Also keep the GPU this busy.")
@click.option(
    "--force", is_flag=True, help="Take memory as it comes free, even if that may crash other jobs."
)
def hold(
    size: tuple[str, ...],
    leave: str | None,
    device: tuple[str, ...],
    wait: str | None,
    duration: str,
    load: str,
    force: bool,
) -> None:
    """Hold SIZE on each GPU until Ctrl-C or --for. The default GPU is the first that you may use.

    \b
    Examples:
      gpuprobe hold 8GiB --device 1 --for 10m
      gpuprobe hold --leave 4GiB --device all      (as if the GPUs were small)
      gpuprobe hold 1GiB --load 50                 (a busy neighbour)
    """
    from gpuprobe import sharing

    seconds = parse_duration(duration)
    deadline = time.monotonic() + parse_duration(wait or 0)
    amount = " ".join(size) or None
    uuids = _choose(device)
    os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(uuids)
    with ExitStack() as stack:
        holds = []
        with waiting_line() as on_wait:
            for uuid in uuids:
                left = max(0.0, deadline - time.monotonic())
                new = sharing.hold(amount, uuid, left, leave=leave, load=load, force=force, on_wait=on_wait)
                holds.append(stack.enter_context(new))
        with until_interrupted():
            say(f"holding {_describe(holds)} {_how_long(seconds)}")
            _keep(holds, seconds, gathering=force and leave is not None)
        held = _describe(holds)
    say(f"released {held}")
