"""Plain tables on standard output, in which users' text stays text."""

from collections.abc import Iterable, Sequence

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from gpuprobe._text import printable
from gpuprobe.cli.console import show, standard_output

_LOG_WIDTH = 1000


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    """A heading that ends in `>` is aligned to the right."""
    made = Table(box=None, pad_edge=False)
    for heading in headings:
        made.add_column(
            heading.rstrip(">"), justify="right" if heading.endswith(">") else "left", overflow="fold"
        )
    for row in rows:
        made.add_row(*(Text(printable(str(cell))) for cell in row))
    return made


def echo(*blocks: RenderableType) -> None:
    """Print without the blanks that pad each row."""
    screen = console()
    with standard_output(), screen.capture() as capture:
        screen.print(*blocks)
    show("\n".join(line.rstrip() for line in capture.get().splitlines()))


def console() -> Console:
    """Lines are wrapped for a terminal only."""
    made = Console(markup=False, highlight=False, emoji=False)
    if not made.is_terminal:
        made.width = _LOG_WIDTH
    return made
