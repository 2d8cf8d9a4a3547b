"""The lines of `--gpu-report`. Pure."""

from collections import Counter
from collections.abc import Iterator, Sequence

from gpuprobe import Usage, format_size, printable
from gpuprobe._text import counted
from gpuprobe.accounting import wording
from pytest_gpuprobe.rows import Rows

_COLUMNS = "{:>10} {:>10} {:>10} {:>10} {:>5} {:>8}  {}"
_FIGURES = ("added", "peak", "kept", "footprint", "load", "duration")


def _used_gpu(usage: Usage) -> bool:
    return bool(usage.added or usage.kept or usage.load or usage.new_context or usage.lower_bound)


def _line(name: str, usage: Usage) -> str:
    return _COLUMNS.format(*(wording.format_figure(usage, figure) for figure in _FIGURES), name)


def _section(noun: str, rows: Sequence[tuple[str, Usage]], top: int) -> Iterator[str]:
    ordered = sorted(rows, key=lambda row: (-(row[1].added or 0), row[0]))
    if ordered:
        yield _COLUMNS.format("added", "peak", "kept", "footprint", "load", "time", noun)
        yield from (_line(name, usage) for name, usage in ordered[: top or None])
    if 0 < top < len(ordered):
        yield f"and {counted(len(ordered) - top, 'more ' + noun)}; --gpu-report-top=0 shows all"


def _notes(rows: Rows, shown: Sequence[Usage]) -> Iterator[str]:
    ran = [row.usage for row in rows.tests if row.outcome != "skipped"]
    idle = sum(usage.added is not None and not _used_gpu(usage) for usage in ran)
    neighbours = rows.neighbours()
    held = (
        "an unknown amount"
        if neighbours is None
        else f"up to {format_size(neighbours)}"
        if neighbours
        else "nothing"
    )
    yield f"{idle} of {counted(len(ran), 'test')} never used the GPU. Neighbours held {held}."
    for reason, count in Counter(usage.reason for usage in ran if usage.added is None).items():
        yield f"{counted(count, 'test')} n/a: {reason}."
    for attribution, count in Counter(usage.attribution for usage in ran).items():
        if attribution in wording.ATTRIBUTIONS:
            yield f"{counted(count, 'test')} `{attribution}`: {wording.ATTRIBUTIONS[attribution]}."
    legend = ["~ marks a sampled or estimated figure."] * any(
        wording.is_estimate(usage, "added") or wording.is_estimate(usage, "load") for usage in shown
    )
    legend += [f"{wording.LOWER_BOUND}."] * any(usage.lower_bound and bool(usage.added) for usage in shown)
    legend += [
        f"Load n/a: {reason}." for reason in dict.fromkeys(usage.load_reason for usage in shown) if reason
    ]
    if legend:
        yield " ".join(legend)


def lines(rows: Rows, top: int) -> list[str]:
    known = [row for row in rows.tests if row.usage.added is not None or row.usage.lower_bound]
    tests = [
        (row.key if row.outcome == "passed" else f"{row.key} ({row.outcome})", row.usage)
        for row in known
        if not top or _used_gpu(row.usage)
    ]
    fixtures = [(f"{row.name} ({row.scope})", row.usage) for row in rows.fixtures if _used_gpu(row.usage)]
    used = {uuid for _, usage in tests + fixtures for uuid, card in usage.devices.items() if card.footprint}
    cards = [
        f"{card.label}: {card.name}, {format_size(card.total)}"
        for uuid, card in rows.recording.cards.items()
        if uuid in used
    ]
    notes = _notes(rows, [usage for _, usage in tests + fixtures])
    return [
        printable(line)
        for line in (*cards, *_section("test", tests, top), *_section("fixture", fixtures, top), *notes)
    ]
