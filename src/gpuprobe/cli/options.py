"""The options that `run` and `select` share. Values stay text, for the library to understand or refuse."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])


def _orders(context: click.Context, parameter: click.Parameter, start: str) -> list[str]:
    from gpuprobe.sharing import ORDERS

    return [order for order in ORDERS if order.startswith(start)]


wait_option = click.option("--wait", metavar="TIME", help="Queue this long at most: 90s, 2h or forever.")

output_option = click.option(
    "-o", "--output", metavar="FILE", type=click.Path(), help="Keep the recording, for `gpuprobe report`."
)

_SELECTION = (
    click.option("--free", metavar="SIZE", help="Share GPUs that have this much free, not only idle ones."),
    wait_option,
    click.option("--min-count", metavar="N", help="Settle for this many GPUs."),
    click.option("--max-load", metavar="PERCENT", help="Pass over busier GPUs."),
    click.option("--max-memory", metavar="PERCENT", help="Pass over GPUs with more memory in use."),
    click.option("--max-power", metavar="WATTS", help="Pass over GPUs that draw more."),
    click.option("--exclude", metavar="GPUS", multiple=True, help="Pass over these indices or UUIDs: 0,3."),
    click.option("--allow-unknown", is_flag=True, help="Accept GPUs that lack a filtered reading."),
    click.option(
        "--order",
        metavar="ORDER",
        shell_complete=_orders,
        help="best (the default), first, last, random, load or memory.",
    ),
    click.option("--memory-weight", metavar="NUMBER", help="The weight of free memory in `best` (1)."),
    click.option("--load-weight", metavar="NUMBER", help="The weight of the idle share in `best` (1)."),
)


def selection_options(command: F) -> F:
    """Give a command the options of `gpuprobe.select`."""
    for option in reversed(_SELECTION):
        command = option(command)
    return command


def given(options: dict[str, Any]) -> dict[str, Any]:
    """The options that were typed."""
    return {name: value for name, value in options.items() if value not in (None, False, ())}
