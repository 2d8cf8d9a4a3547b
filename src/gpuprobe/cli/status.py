"""`gpuprobe status`"""

import time
from collections.abc import Callable

import click

from gpuprobe.cli.console import show, until_interrupted

_INTERVAL = 1.0


def _repeat(refresh: Callable[[], None]) -> None:
    with until_interrupted():
        while True:
            refresh()
            time.sleep(_INTERVAL)


def _show_tables(watch: bool) -> None:
    from rich.live import Live

    from gpuprobe.cli.overview import read_overview
    from gpuprobe.cli.status_tables import render
    from gpuprobe.cli.tables import console, echo

    screen = console()
    if not watch:
        echo(render(read_overview()))
    elif screen.is_terminal and not screen.is_dumb_terminal:
        with Live(console=screen, auto_refresh=False) as live:
            _repeat(lambda: live.update(render(read_overview()), refresh=True))
    else:
        _repeat(lambda: echo(time.strftime("%F %T"), render(read_overview()), ""))


def _show_json(watch: bool) -> None:
    from gpuprobe.cli.overview import read_overview
    from gpuprobe.cli.status_json import to_json

    if watch:
        _repeat(lambda: show(to_json(read_overview())))
    else:
        show(to_json(read_overview(), indent=2))


@click.command(short_help="Show GPUs, processes, leases and the queue.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON; with --watch, one line per second.")
@click.option("--watch", is_flag=True, help="Refresh every second until Ctrl-C.")
def status(as_json: bool, watch: bool) -> None:
    """Show every GPU of the machine, its processes, its leases and the queue.

    \b
    Examples:
      gpuprobe status --watch
      gpuprobe status --json | jq '.devices[].free_bytes'
    """
    if as_json:
        _show_json(watch)
    else:
        _show_tables(watch)
