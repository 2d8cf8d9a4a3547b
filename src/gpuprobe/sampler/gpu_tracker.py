"""One card, as the sampler follows it."""

import copy
import math
from collections import deque
from collections.abc import Callable

from gpuprobe.accounting.samples import LOAD_LAG, Reading, Share, Stretch, split
from gpuprobe.driver import GPU, Memory, Monitor, steady_reading, unexplained
from gpuprobe.errors import DriverError
from gpuprobe.recording.format import Record, now
from gpuprobe.sampler.process_roles import Family

_NO_FIGURES = "the driver gives neither this card's memory nor its processes'"
_CONFIRMATIONS = 3


class Watch:
    """Keeps a stretch for each way that the card's memory may turn out to be ours.

    Normally that is by PID. In a container our row may be any of the unmatched ones until it is found. And
    if the process list is no use, the whole card's change is all there is.
    """

    def __init__(
        self, number: int, card: GPU, monitor: Monitor, family: Family, changed: Callable[["Watch"], None]
    ) -> None:
        self.number, self.card = number, card
        self._monitor, self._family, self._changed = monitor, family, changed
        self.wanted = False
        """Visible to the job, or used by it."""
        self.rows: dict[int, int | None] | None = None
        self.error: str | None = None
        self.news = self.stalled = self.had_own_memory = False
        self.call_time = 0.0
        self._memory: Memory | None = None
        self._unexplained: deque[int] = deque(maxlen=_CONFIRMATIONS)
        self._hidden, self._hidden_until = 0, -math.inf
        self._settled = self._moved = self._had_children = False
        self._by_pid, self._by_card = Stretch(), Stretch()
        self._if_own: dict[int, Stretch] = {}
        self._not_ours: int | None = None
        self._blind = self._guessed = self._had_context = self._no_load = False
        self._past_error: str | None = None
        self.loads: tuple[int | None, int | None, float | None] = (None, None, None)

    def poll(self, time: float, relist: bool = False) -> None:
        """List the processes only if the card's memory moved, or if asked to."""
        try:
            started = now()
            memory = self._monitor.memory(self.card.uuid)
            self.call_time = now() - started
            if memory and memory == self._memory and self._settled and not relist and not self.error:
                return
            memory, listed = steady_reading(self._monitor, self.card.uuid, memory)
        except DriverError as error:
            self._fail(str(error))
            return
        rows = None if listed is None else {row.pid: row.memory for row in listed}
        for pid in [pid for pid in rows or () if self._family.is_probe(pid)]:
            size = (rows or {}).pop(pid) or 0
            memory = memory and Memory(max(0, memory.used - size), memory.free + size)
        sized = rows is not None and None not in rows.values()
        if memory is None and not sized:
            self._fail(_NO_FIGURES)
            return
        # A block freed and made again between our calls looks unexplained once, but not time after time.
        self._unexplained.append(unexplained(memory.used, (rows or {}).values()) if memory and sized else 0)
        self._settled = len(set(self._unexplained)) == 1
        state = memory, rows, min(self._unexplained), None
        if state != (self._memory, self.rows, self._hidden, self.error):
            self._memory, self.rows, self._hidden, self.error = state
            self.sort(time)

    def _fail(self, error: str) -> None:
        self._past_error = error
        if error != self.error:
            self.error, self.news = error, True
            self._changed(self)

    def _children(self) -> set[int]:
        return {pid for pid in self.rows or () if self._family.role(pid) in ("child", "guessed")}

    def sort(self, time: float) -> None:
        """Work out whose the card's memory is now."""
        family, rows, used = self._family, self.rows or {}, self._memory.used if self._memory else 0
        children = self._children()
        ours = [pid for pid in rows if pid in children or pid == family.own]
        self.had_own_memory |= family.own in rows
        if ours and not self.wanted:
            self.wanted = True
            self._cut_all(time)
        for pid in rows:
            if (
                not family.matched
                and family.role(pid) in ("guessed", "unmatched")
                and pid not in self._if_own
            ):
                self._if_own[pid] = copy.deepcopy(self._by_pid)
        share = split(rows, self._hidden, family.own, children)
        if self.rows is None:
            share = Share(others=None, shared=None)
        elif share.others is None and not ours:
            share = share._replace(others=used)
        self._by_pid.update(time, share)
        self._if_own = {pid: stretch for pid, stretch in self._if_own.items() if pid in rows}
        for pid, stretch in self._if_own.items():
            stretch.update(time, split(rows, self._hidden, pid, children))

        self._guessed |= any(family.role(pid) == "guessed" for pid in rows)
        if self._blind_now():
            self._blind = True
            self._had_children = self._had_children or family.has_children()
        elif not self.in_doubt():
            self._not_ours = used - share.own - share.children
        self._update_by_card(time)
        self.news = self._moved = True
        self._changed(self)

    def _update_by_card(self, time: float) -> None:
        used, shared = self._memory.used if self._memory else 0, self._by_pid.share.shared
        not_ours = min(self._not_ours or 0, used)
        self._by_card.update(time, Share(used - not_ours, 0, 0 if shared is False else None, shared))

    def _rebase(self, time: float, not_ours: int) -> None:
        """From now on, the whole card's change is counted from here."""
        self._not_ours = not_ours
        self._update_by_card(time)
        self._by_card.cut(time)

    def _blind_now(self) -> bool:
        """Whether the list is missing, or has no size for a process of ours."""
        return self.rows is None or any(
            size is None and self._family.role(pid) in ("own", "child", "guessed")
            for pid, size in self.rows.items()
        )

    def in_doubt(self) -> bool:
        """Whether the root could be on the card without a row under its PID."""
        if self._family.own in (self.rows or ()) or self.error:
            return False
        return self.rows is None or bool(self._if_own or (self._unexplained and self._unexplained[-1]))

    @property
    def unsure(self) -> bool:
        """Whether the list may have changed though the card's memory has not.

        A large free can reach the list later than the card, and ours can hide behind a neighbour's change.
        """
        return self._moved or bool(self.rows and len(self.rows) + bool(self._hidden) > 1)

    def adopt(self, pid: int, time: float) -> None:
        """The root has turned out to be `pid`, and was all along."""
        if pid in self._if_own:
            self._by_pid, self._guessed = self._if_own[pid], False
        elif pid in (self.rows or ()):
            self._blind = True
        self._if_own = {}
        if not self.error:
            self.sort(time)

    def tick(self, time: float, may_ask_per_process: bool) -> bool:
        """Read load and power. Returns whether that took the costly per-process call."""
        if self.error or not self.wanted:
            return False
        uuid, asked = self.card.uuid, False
        if self._hidden:
            self._hidden_until = time + LOAD_LAG
        by_process: dict[int, int] | None = None
        try:
            load, power = self._monitor.load(uuid), self._monitor.power(uuid)
            power = None if power is None else round(power)
            ours: dict[int, int | None] = {}
            for own, stretch in self._stretches():
                stretch.set_power(time, power)
                present, shared = stretch.company(time)
                if load is None:
                    continue
                if not (load and present and shared):
                    ours[id(stretch)] = load if present else 0
                elif time <= self._hidden_until:  # the driver credits a hidden neighbour's load to us
                    ours[id(stretch)] = None
                elif may_ask_per_process:
                    if not asked:
                        asked, by_process = True, self._monitor.process_loads(uuid)
                    mine = sum(
                        percent
                        for pid, percent in (by_process or {}).items()
                        if pid == own or self._family.role(pid) in ("child", "guessed")
                    )
                    ours[id(stretch)] = min(mine, load) or None
                if id(stretch) in ours:
                    stretch.add_tick(time, ours[id(stretch)])
        except DriverError as error:
            self._fail(str(error))
            return asked
        self._no_load, self.news = load is None, True
        self.loads = load, ours.get(id(self._by_card if self._blind else self._by_pid)), power
        return asked

    def _stretches(self) -> list[tuple[int | None, Stretch]]:
        return [(self._family.own, self._by_pid), (self._family.own, self._by_card), *self._if_own.items()]

    def _cut_all(self, time: float) -> list[Reading]:
        return [stretch.cut(time) for _, stretch in self._stretches()]

    def cut(self, time: float, has_context: bool, force: bool) -> Reading | None:
        """The reading for an edge, or None if it would say nothing new."""
        family, rows, self._moved = self._family, self.rows or {}, False
        unlisted = has_context and family.own not in rows and not self.error
        has_context = has_context or family.own in rows
        self.wanted |= has_context
        if not self.wanted or not (self.news or force or has_context != self._had_context):
            return None
        used = self._memory.used if self._memory else 0
        if self._not_ours is None:  # at the first look, there is no earlier level to compare with
            self._rebase(time, 0 if has_context or family.attached or self._children() else used)
        by_pid, by_card, *_ = self._cut_all(time)
        if self._blind or unlisted:
            reading = by_card._replace(attribution="device")
            if not (has_context or self._had_context or self._had_children):  # nothing of ours can be there
                reading = by_pid._replace(attribution="device")
                self._rebase(time, used)
            elif not has_context:
                reading = reading._replace(
                    own=0, own_max=0, own_low=None, children=by_card.own, children_max=by_card.own_max
                )
            self._not_ours = min(self._not_ours or 0, used)
        else:
            reading = by_pid._replace(
                attribution="device" if self._guessed else "matched" if family.matched else "pid"
            )
            self._rebase(time, used - by_pid.own - by_pid.children)
        error = self._past_error or (_NO_FIGURES if unlisted and self._memory is None else None)
        blind, guessed = self._blind_now(), any(family.role(pid) == "guessed" for pid in rows)
        self._had_children = blind and (bool(reading.children) or family.has_children())
        # A label that no longer holds must be withdrawn at the next edge, even if nothing else changes.
        self.news = (self._past_error, self._blind, self._guessed) != (self.error, blind, guessed)
        self._past_error, self._blind, self._guessed, self._had_context = (
            self.error,
            blind,
            guessed,
            has_context,
        )
        stalled, self.stalled = self.stalled, False
        capacity = sum(self._memory) if self._memory else None
        return reading._replace(
            total=self.card.total, capacity=capacity, stalled=stalled, no_load=self._no_load, error=error
        )

    def sample(self) -> Record:
        """The card's present state, for the recording."""
        if self.error:
            return {"card": self.number, "reason": self.error}
        record: Record = {"card": self.number, "used": self._memory.used if self._memory else None}
        record["processes"] = None if self.rows is None else list(self.rows.items())
        return record | {"hidden": self._hidden} if self._hidden else record
