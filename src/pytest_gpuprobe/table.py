"""The lines of `--gpu-report`. Pure."""

from collections import Counter
from collections.abc import Iterator, Sequence

from gpuprobe import Usage, format_duration, format_size, printable
from pytest_gpuprobe.rows import Rows

_COLUMNS = "{:>10} {:>10} {:>10} {:>10} {:>5} {:>8}  {}"
_ATTRIBUTIONS = {
    "matched": "the driver lists the host's PIDs, and ours was worked out",
    "device": "the whole card's change, since the driver does not say whose memory is whose",
    "allocator": "the frameworks' counters alone, since the driver's figures could not be used",
}


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _used_gpu(usage: Usage) -> bool:
    return bool(usage.added or usage.kept or usage.load or usage.new_context)


def _line(name: str, usage: Usage) -> str:
    added = ("" if usage.exact else "~") + format_size(usage.added)
    load = "n/a" if usage.load is None else f"{'~' if usage.shared else ''}{usage.load:.0f}%"
    sizes = map(format_size, (usage.peak, usage.kept, usage.footprint))
    return _COLUMNS.format(added, *sizes, load, format_duration(usage.duration), name)


def _section(noun: str, rows: Sequence[tuple[str, Usage]], top: int) -> Iterator[str]:
    ordered = sorted(rows, key=lambda row: (-(row[1].added or 0), row[0]))
    if ordered:
        yield _COLUMNS.format("added", "peak", "kept", "footprint", "load", "time", noun)
        yield from (_line(name, usage) for name, usage in ordered[: top or None])
    if 0 < top < len(ordered):
        yield f"and {_count(len(ordered) - top, 'more ' + noun)}; --gpu-report-top=0 shows all"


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
    yield f"{idle} of {_count(len(ran), 'test')} never used the GPU. Neighbours held {held}."
    for reason, count in Counter(usage.reason for usage in ran if usage.added is None).items():
        yield f"{_count(count, 'test')} n/a: {reason}."
    for attribution, count in Counter(usage.attribution for usage in ran).items():
        if attribution in _ATTRIBUTIONS:
            yield f"{_count(count, 'test')} `{attribution}`: {_ATTRIBUTIONS[attribution]}."
    legend = ["~ marks a sampled or estimated figure."] * any(
        not usage.exact or usage.shared for usage in shown
    )
    legend += [
        f"Load n/a: {reason}." for reason in dict.fromkeys(usage.load_reason for usage in shown) if reason
    ]
    if legend:
        yield " ".join(legend)


def lines(rows: Rows, top: int) -> list[str]:
    known = [row for row in rows.tests if row.usage.added is not None]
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
