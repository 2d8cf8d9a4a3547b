"""The sampler's part of a recording: cards, processes, samples, ticks and gaps."""

from collections.abc import Iterable, Sequence

from gpuprobe.driver import context_size, process_name
from gpuprobe.recording.format import Record, Sink, encode
from gpuprobe.sampler.gpu_tracker import Watch
from gpuprobe.sampler.process_roles import Family, Role

_HEARTBEAT = 1.0
_STALLED = "the NVIDIA driver did not answer"


class Journal:
    def __init__(self, by: str, family: Family) -> None:
        self._by, self._family = by, family
        self._sinks: dict[int, Sink] = {}
        self._roles: dict[int, Role] = {}
        self._loads: dict[int, object] = {}
        self._last_tick = 0.0
        self._stalled = False
        self.watches: Sequence[Watch] = ()
        self.time = 0.0

    def _write(self, kind: str, fields: Record, time: float | None = None) -> None:
        line = encode({"type": kind, "by": self._by, "t": round(time or self.time, 6), **fields})
        for sink in list(self._sinks.values()):
            sink.write(line)

    def open(self, key: int, descriptor: int) -> None:
        """Start writing to one more file. It needs the present state, which the others get again."""
        self._sinks[key] = Sink(descriptor)
        cards = [
            {"uuid": card.uuid, "index": card.index, "name": card.name, "total": card.total}
            | ({"instance": card.instance} if card.instance else {})
            for card in (watch.card for watch in self.watches)
        ]
        sizes = {watch.card.uuid: context_size.remembered(watch.card) for watch in self.watches}
        known = {uuid: size for uuid, size in sizes.items() if size}
        self._write("cards", {"cards": cards, "bare_contexts": known})
        self._restate()

    def _restate(self) -> None:
        self._roles, self._loads, self._stalled = {}, {}, False
        for watch in self.watches:
            self.sample(watch)
        self.tick()

    def close(self, key: int) -> None:
        if sink := self._sinks.pop(key, None):
            sink.close()

    def take_error(self) -> str | None:
        """Why a file could not be written. It is written to no more."""
        for key, sink in self._sinks.items():
            if sink.error:
                self.close(key)
                return sink.error
        return None

    def _introduce(self, pids: Iterable[int]) -> None:
        family = self._family
        for pid in pids:
            if self._roles.get(pid) != (role := family.role(pid)):
                self._roles[pid] = role
                local = role in ("own", "child", "other") and not family.matched
                fields = {"pid": pid, "role": role, "name": process_name(pid) if local else None}
                self._write("process", fields | {"matched": True} if role == "own" and not local else fields)

    def sample(self, watch: Watch) -> None:
        if self._sinks and watch.wanted:
            self._introduce(watch.rows or ())
            self._write("gap" if watch.error else "sample", watch.sample())
            if watch.error:
                self._loads.pop(watch.number, None)

    def tick(self) -> None:
        if self._stalled:
            self._restate()
        elif self._sinks:
            changed = {
                watch.number: watch.loads
                for watch in self.watches
                if watch.wanted and not watch.error and self._loads.get(watch.number) != watch.loads
            }
            self._loads |= changed
            self._roles = {pid: role for pid, role in self._roles.items() if pid in self._family.roles}
            if changed or self.time - self._last_tick >= _HEARTBEAT:
                self._last_tick = self.time
                self._write("tick", {"cards": [[number, *loads] for number, loads in changed.items()]})

    def heartbeat(self, time: float) -> None:
        self._write("tick", {"cards": []}, time)

    def stall(self, since: float) -> None:
        if not self._stalled:
            self._stalled = True
            self._write("gap", {"reason": _STALLED}, since)
