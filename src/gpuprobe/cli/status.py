"""`gpuprobe status`"""

import json
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

import click

from gpuprobe._text import printable
from gpuprobe.cli.console import show, until_interrupted

if TYPE_CHECKING:
    from rich.console import RenderableType

    from gpuprobe.cli.overview import State

_INTERVAL = 1.0


def _render(state: "State") -> "RenderableType":
    from rich.console import Group

    from gpuprobe.cli.overview import remarks, sections
    from gpuprobe.cli.tables import table

    blocks: list[RenderableType] = [table(*section) for section in sections(state)]
    if lines := remarks(state):
        blocks.append("\n".join(map(printable, lines)))
    return Group(*[part for block in blocks for part in ("", block)][1:])


def _repeat(refresh: Callable[[], None]) -> None:
    with until_interrupted():
        while True:
            refresh()
            time.sleep(_INTERVAL)


def _show_tables(watch: bool) -> None:
    from rich.live import Live

    from gpuprobe.cli.overview import overview
    from gpuprobe.cli.tables import console, echo

    screen = console()
    if not watch:
        echo(_render(overview()))
    elif screen.is_terminal and not screen.is_dumb_terminal:
        with Live(console=screen, auto_refresh=False) as live:
            _repeat(lambda: live.update(_render(overview()), refresh=True))
    else:
        _repeat(lambda: echo(time.strftime("%F %T"), _render(overview()), ""))


@click.command(short_help="Show cards, processes, leases and the queue.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON; with --watch, one line per second.")
@click.option("--watch", is_flag=True, help="Refresh every second until Ctrl-C.")
def status(as_json: bool, watch: bool) -> None:
    """Show every card of the machine, its processes, its leases and the queue.

    \b
    Examples:
      gpuprobe status --watch
      gpuprobe status --json | jq '.devices[].free_bytes'
    """
    from gpuprobe.cli.overview import overview, state_json

    if not as_json:
        _show_tables(watch)
    elif watch:
        _repeat(lambda: show(json.dumps(state_json(overview()))))
    else:
        show(json.dumps(state_json(overview()), indent=2))
