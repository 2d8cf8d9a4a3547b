"""The closing table: each rank words its own stages, and rank 0 shows the worst of each figure. Pure."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from msgspec import Struct

from gpuprobe import Figures, Usage, _json
from gpuprobe._text import plural
from gpuprobe.reports import table
from gpuprobe.reports.footnotes import footnotes
from gpuprobe.training.tags import STAGES


def _room(gpu: Figures) -> int | None:
    if gpu.capacity is None or gpu.footprint is None or gpu.others is None:
        return None
    return max(0, gpu.capacity - gpu.footprint - gpu.others)


class _RoomColumn(table.Column):
    """What was still free, at the worst moment, on the fullest GPU that the rank used."""

    def value(self, usage: Usage) -> int | None:
        gpus = [gpu for gpu in usage.devices.values() if gpu.footprint] or list(usage.devices.values())
        rooms = [room for room in map(_room, gpus) if room is not None]
        return min(rooms) if rooms and len(rooms) == len(gpus) else None

    def sign(self, usage: Usage) -> str:
        return ""


_PEAK = table.Column("peak", "peak", table.PEAK.meaning, marks_estimates=False)
_ROOM = _RoomColumn("room left", "room", "What could still be allocated")
_LOAD = table.Column("load", "load", table.LOAD.meaning, marks_estimates=False)
_WORST = {table.TIME: max, _PEAK: max, _ROOM: min, _LOAD: min}
"""The columns, and how to find the worst rank's figure in each."""
_COLUMNS = list(_WORST)


class Line(Struct, frozen=True):
    """A stage on one rank. Its figures and cells are by heading, and an unknown figure is left out."""

    stage: str
    figures: dict[str, float]
    cells: dict[str, str]
    notes: Sequence[str]
    simulated: bool


def _line(stage: str, usage: Usage) -> Line:
    values = {column.heading: column.value(usage) for column in _COLUMNS}
    figures = {heading: value for heading, value in values.items() if value is not None}
    cells = {column.heading: column.text(usage) for column in _COLUMNS}
    return Line(stage, figures, cells, footnotes([usage], _COLUMNS), usage.simulated)


def encode(stages: Mapping[str, Usage]) -> str:
    """One rank's part of the table, as text that can be sent to rank 0."""
    return _json.encode([_line(stage, usage) for stage, usage in stages.items()]).decode()


def decode(text: str) -> list[Line]:
    """What `encode` was given, stage by stage."""
    return _json.Decoder[list[Line]](list[Line]).decode(text.encode())


def measured(lines: Sequence[Line]) -> bool:
    """Whether a rank has any figure of memory."""
    return any(_PEAK.heading in line.figures for line in lines)


def _worst_cell(column: table.Column, lines: Mapping[int, Line], size: int) -> str:
    heading = column.heading
    known = {rank: line.figures[heading] for rank, line in lines.items() if heading in line.figures}
    if not known:
        return lines[min(lines)].cells[heading]
    rank = _WORST[column](known, key=known.__getitem__)
    cell = lines[rank].cells[heading]
    return f"{cell} (rank {rank})" if column is _PEAK and size > 1 else cell


def _notes_by_rank(parts: Mapping[int, Sequence[Line]], size: int) -> Iterator[str]:
    noted = {rank: [note for line in part for note in line.notes] for rank, part in parts.items()}
    for note in dict.fromkeys(note for notes in noted.values() for note in notes):
        ranks = [rank for rank in noted if note in noted[rank]]
        yield note if len(ranks) == len(parts) else f"{note} ({_named(ranks)})"
    if len(parts) < size:
        yield f"this covers {_named(parts)} only, of {size}; each rank's recording has its own figures"


def _named(ranks: Collection[int]) -> str:
    return f"{plural(len(ranks), 'rank')} {', '.join(map(str, ranks))}"


def _title(task: str, parts: Mapping[int, Sequence[Line]], complete: bool) -> str:
    remarks = []
    if any(line.simulated for part in parts.values() for line in part):
        remarks.append("simulated")
    if not complete:
        remarks.append("cut short")
    return table.with_remarks(f"gpuprobe: {task}", remarks)


def render(task: str, parts: Mapping[int, Sequence[Line]], size: int, *, complete: bool) -> list[str]:
    """The table's lines, from the parts of some of `size` ranks."""
    rows = [["stage", *table.headings(_COLUMNS)]]
    for stage in STAGES:
        lines = {rank: line for rank, part in parts.items() for line in part if line.stage == stage}
        if lines:
            rows.append([stage, *(_worst_cell(column, lines, size) for column in _COLUMNS)])
    return [
        _title(task, parts, complete),
        *table.aligned(rows, name_first=True),
        *_notes_by_rank(parts, size),
    ]
