"""`gpuprobe report`: checks the outputs that were asked for, reads the recordings, and writes each."""

import os
from collections.abc import Iterable, Mapping, Sequence

import click

from gpuprobe.cli.console import say, standard_output
from gpuprobe.errors import InvalidValue

_STDOUT = "-"
_PATH = click.Path(allow_dash=True, readable=False)


def _check(outputs: Mapping[str, str]) -> None:
    """Refuse, before any work, what could not be written or would destroy something."""
    from gpuprobe import reports
    from gpuprobe.reports.files import is_recording

    if "html" in outputs:
        reports.require_html()
    if "tensorboard" in outputs:
        reports.require_tensorboard()
    taken: dict[str, str] = {}
    for option, path in outputs.items():
        place = path if path == _STDOUT else os.path.realpath(path)
        if taken.setdefault(place, option) != option and place != os.devnull:
            raise InvalidValue(f"--{taken[place]} and --{option} would both write {path}; give each its own")
        if is_recording(path):
            raise InvalidValue(f"--{option} would overwrite the recording {path}; put a new name after it")
        if option == "tensorboard":
            reports.check_writable(os.path.join(path, "events.out.tfevents"))
        elif path != _STDOUT:
            reports.check_writable(path)


def _check_comparison(files: Sequence[str], outputs: Mapping[str, str]) -> None:
    if len(files) != 2:
        raise click.UsageError(f"--compare takes two recordings, OLD and NEW, not {len(files)}.")
    if unfit := sorted(outputs.keys() - {"html", "json", "csv"}):
        raise click.UsageError(f"--{unfit[0]} cannot show a comparison; use --html, --json or --csv.")


def _distinct(paths: Sequence[str]) -> Iterable[str]:
    """Overlapping patterns name a file twice."""
    return {os.path.realpath(path): path for path in paths}.values()


def _write(path: str, text: Iterable[str]) -> None:
    from gpuprobe.reports import write_atomically

    if path == _STDOUT:
        with standard_output() as file:
            file.buffer.writelines(piece.encode(errors="backslashreplace") for piece in text)
            file.buffer.flush()
    else:
        write_atomically(path, text)


@click.command(short_help="Show recordings as a table, a page or data files.")
@click.argument("files", nargs=-1, metavar="FILE...", type=click.Path(readable=False))
@click.option("--html", metavar="FILE", type=_PATH, help="Write an interactive page that works offline.")
@click.option("--json", metavar="FILE", type=_PATH, help="Write the table as JSON, with figures by GPU.")
@click.option("--csv", metavar="FILE", type=_PATH, help="Write the table as CSV.")
@click.option("--timeline", metavar="FILE", type=_PATH, help="Write every reading as CSV.")
@click.option("--trace", metavar="FILE", type=_PATH, help="Write Chrome trace JSON, for Perfetto.")
@click.option(
    "--tensorboard", metavar="DIR", type=click.Path(), help="Write the timeline as a TensorBoard run."
)
@click.option("--compare", is_flag=True, help="Show what grew and shrank between two files, OLD and NEW.")
@click.option("--top", metavar="N", type=click.IntRange(0), help="Print N rows of a kind (20); 0 for all.")
@click.option("--title", metavar="TEXT", help="The page's title.")
def report(
    files: tuple[str, ...], compare: bool, top: int | None, title: str | None, **paths: str | None
) -> None:
    """Print a table by stage or test, and a plot. Several files merge on one time axis.

    An output named - goes to standard output, in place of the table.

    \b
    Examples:
      gpuprobe report run.jsonl --html run.html
      gpuprobe report lightning_logs/version_0/gpuprobe-rank*.jsonl
      gpuprobe report --compare main.jsonl branch.jsonl
    """
    from gpuprobe.cli.report_views import ComparisonViews, ReportViews
    from gpuprobe.reports.collector import collector_paused

    outputs = {option: os.path.expanduser(path) for option, path in paths.items() if path is not None}
    _check(outputs)
    if not files:
        raise click.UsageError("Give a recording, such as `gpuprobe run -o FILE` makes.")
    if compare:
        _check_comparison(files, outputs)
    with collector_paused():
        views = ComparisonViews(*files, title=title) if compare else ReportViews(_distinct(files), title)
        for option, path in outputs.items():
            if isinstance(views, ReportViews) and option == "tensorboard":
                views.write_tensorboard(path)
            else:
                _write(path, views.texts[option]())
        if _STDOUT not in outputs.values():
            with standard_output() as file:
                views.show(file, top)
            for path in outputs.values():
                say(f"wrote {path}")
