"""A recording's events as flat rows. Pure."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from gpuprobe.recording import Event, Gap, Sample, Source, Tick

Row = dict[str, Any]
_State = dict[int | None, tuple[bool | None, int | None]]
"""Whether it is ours, and its bytes, by PID."""
_UNKNOWN: _State = {None: (None, None)}


class Band(NamedTuple):
    start: float
    end: float
    name: str
    source: Source


def _state(sample: Sample) -> _State:
    if sample.processes is None:
        return {None: (None, sample.used)}
    state: _State = {pid: (sample.is_the_jobs(pid), size) for pid, size in sample.processes.items()}
    if sample.hidden or not state:
        state[None] = False, sample.hidden
    return state


def _name_stages(rows: Sequence[Row], bands: Sequence[Band]) -> None:
    """Give each row, in order of time, the latest band to have started among those that cover it."""
    coming = sorted(bands, key=lambda band: (-band.start, band.end))
    started: list[Band] = []
    for row in rows:
        # The reading at an edge shows what the span before it did.
        while coming and coming[-1].start < row["time_s"]:
            started.append(coming.pop())
        while started and started[-1].end < row["time_s"]:
            started.pop()
        row["stage"] = started[-1].name if started else None


def timeline(events: Iterable[Event], bands: Sequence[Band]) -> list[Row]:
    states: dict[tuple[Source, str], _State] = {}
    loads: dict[tuple[Source, str], int | None] = {}
    latest: dict[tuple[Source, str], list[Row]] = {}
    rows: dict[Source, list[Row]] = defaultdict(list)

    def add(event: Event, uuid: str, state: _State) -> None:
        key = event.source, uuid
        left: _State = {pid: (ours, 0) for pid, (ours, _) in states.get(key, {}).items() if pid is not None}
        states[key] = state
        latest[key] = [
            {
                "time_s": event.time,
                "uuid": uuid,
                "pid": pid,
                "ours": ours,
                "memory_bytes": size,
                "load_percent": loads.get(key) if ours else None,
            }
            for pid, (ours, size) in (state if state is _UNKNOWN else left | state).items()
        ]
        rows[event.source] += latest[key]

    def set_load(event: Tick, uuid: str, load: int | None) -> None:
        key = event.source, uuid
        if key not in states or loads.get(key) == load:
            return
        loads[key] = load
        ours = [row for row in latest[key] if row["ours"]]
        if ours and ours[0]["time_s"] != event.time:
            add(event, uuid, states[key])
        else:  # read together with the sample
            for row in ours:
                row["load_percent"] = load

    for event in events:
        if isinstance(event, Sample):
            if (state := _state(event)) != states.get((event.source, event.uuid)):
                add(event, event.uuid, state)
        elif isinstance(event, Tick):
            for uuid, _, ours, _ in event.gpus:
                set_load(event, uuid, ours)
        elif isinstance(event, Gap):
            for source, uuid in list(states):
                if source is event.source and event.uuid in (None, uuid):
                    loads.pop((source, uuid), None)
                    add(event, uuid, _UNKNOWN)

    # Workers see each other as neighbours. Each process is listed once, by the source that it belongs to.
    owners = {row["pid"]: source for source in rows for row in rows[source] if row["ours"]}
    first = {row["uuid"]: source for source in reversed(rows) for row in rows[source]}
    merged = []
    for source, own_rows in rows.items():
        own_rows.sort(key=lambda row: row["time_s"])
        _name_stages(own_rows, [band for band in bands if band.source is source or band.source.nested])
        merged += [row for row in own_rows if owners.get(row["pid"], first[row["uuid"]]) is source]
    return sorted(merged, key=lambda row: row["time_s"])
