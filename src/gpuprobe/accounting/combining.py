"""The ways in which several figures become one."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any, Literal

from gpuprobe.accounting.figures import BEST_FIRST, Figures, Usage, copy_as, unknown, without_false_zeros

_SHARED_ORDER = (False, None, True)


def _each(parts: Sequence[Figures], name: str) -> list[Any]:
    """A figure of every part that has it."""
    return [value for value in map(attrgetter(name), parts) if value is not None]


def _largest(parts: Sequence[Figures], name: str) -> Any:
    return max(_each(parts, name), default=None)


def _first(parts: Sequence[Figures], name: str) -> Any:
    return next(filter(None, map(attrgetter(name), parts)), None)


def _weighted(parts: Sequence[Figures], name: str, weight_name: str) -> float | None:
    pairs = [pair for pair in map(attrgetter(name, weight_name), parts) if pair[0] is not None]
    whole = sum(weight for _, weight in pairs)
    return sum(value * weight for value, weight in pairs) / whole if whole else None


def _keeper(parts: Sequence[Figures]) -> Figures:
    """The one that kept most or, if none kept any, gave most back."""
    amounts: list[int] = _each(parts, "kept")
    if not amounts:
        return parts[0]
    amount = max(amounts) if max(amounts) > 0 else min(amounts)
    return next(part for part in parts if part.kept == amount)


def _worst(parts: Sequence[Figures], load: float | None) -> Figures:
    """What every way of combining works out alike: the largest memory and the weakest labels."""
    keeper, added = _keeper(parts), _largest(parts, "added")
    return Figures(
        duration=0.0,
        peak=_largest(parts, "peak"),
        added=added,
        added_parts=next(part.added_parts for part in parts if part.added == added),
        kept=keeper.kept,
        kept_parts=keeper.kept_parts,
        footprint=_largest(parts, "footprint"),
        others=_largest(parts, "others"),
        shared=max(set(map(attrgetter("shared"), parts)), key=_SHARED_ORDER.index),
        exact=all(map(attrgetter("exact"), parts)),
        attribution=max(set(map(attrgetter("attribution"), parts)), key=BEST_FIRST.index),
        new_context=any(map(attrgetter("new_context"), parts)),
        lower_bound=any(map(attrgetter("lower_bound"), parts)),
        reason=_first(parts, "reason"),
        load=load,
        load_reason=_first(parts, "load_reason") if load is None else None,
    )


def repeated(runs: Sequence[Figures]) -> Figures:
    """Runs of one stage: the largest memory, the time-weighted load, and the summed time and energy."""
    mean = _weighted(runs, "mean", "duration")
    energies: list[float] = _each(runs, "energy")
    return copy_as(
        Figures,
        _worst(runs, _weighted(runs, "load", "load_ticks")),
        duration=sum(_each(runs, "duration")),
        start=runs[0].start,
        mean=runs[0].mean if mean is None else round(mean),
        energy=sum(energies) if len(energies) == len(runs) else None,
        total=_first(runs, "total"),
        capacity=_first(runs, "capacity"),
        load_ticks=sum(_each(runs, "load_ticks")),
    )


def _largest_of_each(parts: Sequence[Figures]) -> Figures:
    fullest = max(parts, key=lambda part: part.peak or 0)
    largest = {name: _largest(parts, name) for name in ("duration", "start", "mean", "energy", "load_ticks")}
    worst = _worst(parts, _largest(parts, "load"))
    return copy_as(Figures, worst, total=fullest.total, capacity=fullest.capacity, **largest)


def side_by_side(ranks: Sequence[Figures]) -> Figures:
    """Ranks or workers that ran at the same time: the largest of each figure."""
    # To a rank that is not on this GPU, the one that is would pass for a neighbour.
    present = [rank for rank in ranks if rank.footprint != 0 or rank.peak]
    return _largest_of_each(present or ranks)


def _then(first: Figures, second: Figures) -> Figures:
    both = repeated([first, second])
    if first.kept is None or second.kept is None:
        return copy_as(Figures, both, peak=None, added=None, kept=None, start=None, footprint=None, mean=None)
    added, added_parts = first.kept + (second.added or 0), first.kept_parts.plus(second.added_parts)
    if added < (first.added or 0):
        added, added_parts = first.added or 0, first.added_parts
    return copy_as(
        Figures,
        both,
        added=added,
        added_parts=added_parts,
        kept=first.kept + second.kept,
        kept_parts=first.kept_parts.plus(second.kept_parts),
        start=max(0, (both.peak or 0) - added),
    )


def in_a_row(windows: Sequence[Figures]) -> Figures:
    """The windows of one span, as if what happened between them had not."""
    return functools.reduce(_then, windows)


def _telling(gpus: Sequence[Figures]) -> Sequence[Figures]:
    """The GPUs that the job used; else those that it may have used; else all."""
    used = [gpu for gpu in gpus if gpu.footprint or gpu.peak]
    return used or [gpu for gpu in gpus if gpu.peak is None] or gpus


def _top_level(gpus: Sequence[Figures]) -> Figures:
    telling = _telling(gpus)
    top = telling[0] if len(telling) == 1 else _largest_of_each(telling)
    if top.exact and any(gpu.peak is None for gpu in gpus):  # it may have been the largest
        top = copy_as(Figures, top, exact=False)
    unread = [gpu for gpu in telling if gpu.load is None]
    if top.load == 0 and unread:
        top = copy_as(Figures, top, load=None, load_ticks=0, load_reason=unread[0].load_reason)
    return top


def usage_of(gpus: Mapping[str, Figures], duration: float, reason: str | None, simulated: bool) -> Usage:
    """Some GPUs' figures under a top level. If there are no GPUs, `reason` says why."""
    devices = {uuid: without_false_zeros(gpu) for uuid, gpu in gpus.items()}
    if len(devices) > 1:
        top = _top_level(list(devices.values()))
    else:
        top = next(iter(devices.values()), None) or unknown(duration, reason)
    return copy_as(Usage, top, duration=duration, devices=devices, simulated=simulated)


How = Literal["repeat", "beside", "then"]
_RULES: dict[How, Callable[[Sequence[Figures]], Figures]] = {
    "repeat": repeated,
    "beside": side_by_side,
    "then": in_a_row,
}


def combine(usages: Iterable[Usage], how: How = "repeat") -> Usage:
    """One or more usages as one, GPU by GPU.

    `repeat`: runs of one stage. `beside`: ranks or workers. `then`: the windows of a span that was paused.
    """
    parts = list(usages)
    by_gpu: defaultdict[str, list[Figures]] = defaultdict(list)
    for usage in parts:
        for uuid, gpu in usage.devices.items():
            by_gpu[uuid].append(gpu)
    # For some of the time, no GPU could be seen at all.
    blanks = [unknown(0.0, usage.reason) for usage in parts if not usage.devices][:1]
    gpus = {uuid: _apply(how, figures + blanks) for uuid, figures in by_gpu.items()}
    durations: list[float] = _each(parts, "duration")
    duration = max(durations) if how == "beside" else sum(durations)
    return usage_of(gpus, duration, _first(parts, "reason"), parts[0].simulated)


def _apply(how: How, parts: Sequence[Figures]) -> Figures:
    return parts[0] if len(parts) == 1 else _RULES[how](parts)
