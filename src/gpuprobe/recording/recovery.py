"""Rebuilds, from its samples, the last edge of a job that was killed before it could write one. Pure."""

from gpuprobe.accounting.figures import Attribution
from gpuprobe.accounting.samples import Stretch, split
from gpuprobe.driver import TICK
from gpuprobe.recording.events import Event, Gap, Sample, Source, Tick
from gpuprobe.recording.format import Record

_MAX_SILENCE = 2.0
_NO_SIZES = "the job did not finish, and the driver does not say whose memory is whose"


class Tail:
    def __init__(self, source: Source, since: float, origin: float) -> None:
        """`since` is the time of the source's last edge, and `origin` that of the recording's start."""
        self._source, self._since, self._origin = source, since, origin
        self._time = self._ticked = since
        self._stretches: dict[str, Stretch] = {}
        self._loads: dict[str, tuple[int | None, int | None]] = {}
        self._errors: dict[str, str] = {}
        self._guessed: set[str] = set()
        self._started = False

    def feed(self, event: Event) -> None:
        time = event.time + self._origin
        if time > self._since and not self._started:
            self._started = True
            for stretch in self._stretches.values():
                stretch.cut(self._since)
        self._time = max(self._time, time)
        # Ticks are written only when they change, but a sampler that is alive is never silent for long.
        self._ticked = max(self._ticked, time - _MAX_SILENCE)
        for _ in range(int((time - self._ticked) / TICK)):
            self._ticked += TICK
            for uuid, (load, ours) in self._loads.items():
                if load is not None:
                    self._stretches[uuid].add_tick(self._ticked, ours)
        if isinstance(event, Sample):
            self._sample(time, event)
        elif isinstance(event, Tick):
            for uuid, load, ours, power in event.cards:
                self._stretches.setdefault(uuid, Stretch()).set_power(time, power)
                self._loads[uuid] = load, ours
        elif isinstance(event, Gap):
            self._errors |= dict.fromkeys([event.uuid] if event.uuid else self._stretches, event.reason)

    def _sample(self, time: float, sample: Sample) -> None:
        rows, uuid = sample.processes or {}, sample.uuid
        ours = [pid for pid in rows if sample.is_ours(pid)]
        own = next((pid for pid in ours if sample.roles[pid] == "own"), None)
        self._stretches.setdefault(uuid, Stretch()).update(time, split(rows, sample.hidden, own, ours))
        if not self._started:
            self._errors.pop(uuid, None)
        elif any(sample.roles[pid] == "guessed" for pid in ours):
            self._guessed.add(uuid)
        unplaced = own is None and not self._source.matched and "unmatched" in map(sample.roles.get, rows)
        if sample.processes is None or unplaced or any(rows[pid] is None for pid in ours):
            self._errors[uuid] = _NO_SIZES

    def edge(self) -> Record | None:
        if not self._started:
            return None
        totals = {card.uuid: card.total for card in self._source.cards}
        by_pid: Attribution = "matched" if self._source.matched else "pid"
        cards = {
            uuid: stretch.cut(self._time)
            ._replace(
                total=totals[uuid],
                no_load=uuid in self._loads and self._loads[uuid][0] is None,
                attribution="device" if uuid in self._guessed else by_pid,
                error=self._errors.get(uuid),
            )
            .brief()
            for uuid, stretch in self._stretches.items()
        }
        return {"t": self._time, "cards": cards, "bare_contexts": self._source.bare_contexts, "rebuilt": True}
