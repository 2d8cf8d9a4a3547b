"""Tracks one GPU for the job."""

import copy
import functools
import math
from collections.abc import Callable, Mapping

from msgspec import Struct, structs

from gpuprobe.accounting.edges import DriverReading
from gpuprobe.accounting.figures import Attribution
from gpuprobe.accounting.samples import LOAD_LAG, SampleTotals, Share, split
from gpuprobe.driver import GPU, Monitor
from gpuprobe.errors import DriverError
from gpuprobe.recording.records import JOB_ROLES
from gpuprobe.sampler import load as load_rules
from gpuprobe.sampler.polling import NO_FIGURES, Poller, Snapshot
from gpuprobe.sampler.process_roles import ProcessRoles
from gpuprobe.sampler.whole_gpu import WholeGPU, as_childrens


class _Doubts(Struct):
    """Why the process list does not give the job's memory for certain."""

    error: str | None = None
    blind: bool = False
    """The list is missing, or has no size for a process of the job's."""
    guessed: bool = False
    """A process was only taken for a child."""


def share_by_pid(snapshot: Snapshot, own: int | None, children: set[int]) -> Share:
    """Whose a GPU's memory is, if the job is listed under `own` and `children`."""
    if snapshot.rows is None:
        return Share(others=None, shared=None)
    share = split(snapshot.rows, snapshot.hidden, own, children)
    if share.others is None and own not in snapshot.rows and not children:
        return structs.replace(share, others=snapshot.used)
    return share


class GPUTracker:
    """Tracks one GPU. Until we know which PID is the job's, it keeps totals for each candidate.

    It also keeps totals of the whole GPU's change, for times when the process list is of no use.
    """

    def __init__(
        self,
        position: int,
        gpu: GPU,
        monitor: Monitor,
        roles: ProcessRoles,
        on_change: Callable[["GPUTracker"], None],
    ) -> None:
        self.position, self.gpu = position, gpu
        self._monitor, self._roles, self._on_change = monitor, roles, on_change
        self.poller = Poller(monitor, gpu.uuid, roles.is_probe)
        self.snapshot = Snapshot()
        self.wanted = False
        """Visible to the job, or used by it."""
        self.news = False
        """The next edge's reading would say something new."""
        self.stalled = False
        self.was_listed = False
        """The measured process has been in the list at some time."""
        self.loads: tuple[int | None, int | None, float | None] = (None, None, None)
        """The last tick's load, the job's part of it, and power."""
        self._by_pid = SampleTotals()
        self._candidates: dict[int, SampleTotals] = {}
        self._whole = WholeGPU()
        self._doubts = _Doubts()
        """Any that there have been since the previous edge."""
        self._moved = self._had_context = self._had_children = self._no_load = False
        self._hidden_until = -math.inf

    def poll(self, time: float, relist: bool = False) -> None:
        """Take a sample of memory."""
        self._take(time, self.poller.poll(self.snapshot, relist))

    def _take(self, time: float, snapshot: Snapshot) -> None:
        last, self.snapshot = self.snapshot, snapshot
        if snapshot.error:
            self._doubts.error = snapshot.error
        if snapshot is last or snapshot == last:
            return
        if snapshot.error:
            self.news = True
            self._on_change(self)
        else:
            self.sort(time)

    def sort(self, time: float) -> None:
        """Work out whose the GPU's memory is now."""
        children = self._children()
        self.was_listed |= self._is_listed()
        if not self.wanted and (children or self._is_listed()):
            self.wanted = True
            self._cut_all(time)
        self._update_candidates(time, children)
        share = share_by_pid(self.snapshot, self._roles.own, children)
        self._by_pid.update(time, share)

        doubts = self._doubts_now()
        self._doubts.guessed |= doubts.guessed
        self._doubts.blind |= doubts.blind
        if doubts.blind:
            self._had_children = self._had_children or self._roles.has_children()
        elif not self.in_doubt():
            self._whole.base = self.snapshot.used - share.own - share.children
        self._whole.update(time, self.snapshot.used, share.shared)
        self.news = self._moved = True
        self._on_change(self)

    def _is_listed(self) -> bool:
        return self._roles.own in (self.snapshot.rows or ())

    def _children(self) -> set[int]:
        return set(filter(self._roles.is_child, self.snapshot.pids))

    def _update_candidates(self, time: float, children: set[int]) -> None:
        """In a container, the job's row may be any of those whose PIDs mean nothing here."""
        if self._roles.matched:
            return
        rows = self.snapshot.rows or {}
        pids = [
            pid
            for pid in rows
            if pid in self._candidates or self._roles.role(pid) in ("guessed", "unmatched")
        ]
        self._candidates = {pid: self._candidates.get(pid) or copy.deepcopy(self._by_pid) for pid in pids}
        for pid, totals in self._candidates.items():
            totals.update(time, split(rows, self.snapshot.hidden, pid, children))

    def _doubts_now(self) -> _Doubts:
        rows = self.snapshot.rows
        if rows is None:
            return _Doubts(self.snapshot.error, blind=True)
        roles = {pid: self._roles.role(pid) for pid in rows}
        blind = any(size is None and roles[pid] in JOB_ROLES for pid, size in rows.items())
        return _Doubts(self.snapshot.error, blind, guessed="guessed" in roles.values())

    def in_doubt(self) -> bool:
        """Whether the measured process could be on the GPU without a row under its PID."""
        if self._is_listed() or self.snapshot.error:
            return False
        return self.snapshot.rows is None or bool(self._candidates) or self.poller.may_hide_a_process

    def list_may_be_stale(self) -> bool:
        """Whether the list may have changed though the GPU's memory has not.

        A large free can reach the list later than the GPU, or hide behind a neighbour's change.
        """
        owners = len(self.snapshot.rows or ()) + bool(self.snapshot.hidden)
        return self._moved or owners > 1

    def adopt(self, pid: int, time: float) -> None:
        """The measured process has turned out to be `pid`, and was all along."""
        if pid in self._candidates:
            self._by_pid, self._doubts.guessed = self._candidates[pid], False
        elif pid in self.snapshot.pids:
            self._doubts.blind = True
        self._candidates = {}
        if not self.snapshot.error:
            self.sort(time)

    def _all_totals(self) -> list[tuple[int | None, SampleTotals]]:
        """Each with the PID that it takes for the measured process."""
        own = self._roles.own
        return [(own, self._by_pid), (own, self._whole.totals), *self._candidates.items()]

    def _cut_all(self, time: float) -> list[DriverReading]:
        return [totals.cut(time) for _, totals in self._all_totals()]

    def tick(self, time: float, may_ask_by_process: bool) -> bool:
        """Read load and power. Returns whether that took the costly call for each process's load."""
        if self.snapshot.error or not self.wanted:
            return False
        if self.snapshot.hidden:
            self._hidden_until = time + LOAD_LAG
        by_process = functools.cache(lambda: self._monitor.process_loads(self.gpu.uuid) or {})
        try:
            self._read_load(time, by_process if may_ask_by_process else None)
        except DriverError as error:
            self._take(time, structs.replace(self.snapshot, error=str(error)))
        return by_process.cache_info().misses > 0

    def _read_load(self, time: float, by_process: Callable[[], Mapping[int, int]] | None) -> None:
        load, watts = self._monitor.load(self.gpu.uuid), self._monitor.power(self.gpu.uuid)
        power = None if watts is None else round(watts)
        parts = []
        for own, totals in self._all_totals():
            totals.set_power(time, power)
            parts.append(None if load is None else self._add_load(time, load, own, totals, by_process))
        by_pid, whole, *_ = parts
        self.loads = load, whole if self._doubts.blind else by_pid, power
        self._no_load, self.news = load is None, True

    def _add_load(
        self,
        time: float,
        load: int,
        own: int | None,
        totals: SampleTotals,
        by_process: Callable[[], Mapping[int, int]] | None,
    ) -> int | None:
        """Add the job's part of `load` to some totals, and return it."""
        present, shared = totals.company(time)
        hidden = time <= self._hidden_until
        method = load_rules.method_for(load, job_present=present, shared=shared, hidden_neighbour=hidden)
        if method != "by process":
            part = {"none": 0, "all": load, "unknown": None}[method]
        elif by_process:
            part = load_rules.part_by_process(
                load, by_process(), lambda pid: pid == own or self._roles.is_child(pid)
            )
        else:  # there is no time to ask, so this tick does not count
            return None
        totals.add_tick(time, part)
        return part

    def reading(self, time: float, has_context: bool, even_if_unchanged: bool) -> DriverReading | None:
        """The reading for an edge, or None if it would say nothing new."""
        self._moved = False
        unlisted = has_context and not self._is_listed() and not self.snapshot.error
        has_context |= self._is_listed()
        self.wanted |= has_context
        changed = self.news or has_context != self._had_context
        if not self.wanted or not (changed or even_if_unchanged):
            return None
        reading = self._cut(time, has_context, by_whole_gpu=self._doubts.blind or unlisted)
        error = self._doubts.error
        if unlisted and not error and self.snapshot.memory is None:
            error = NO_FIGURES
        labelled = structs.replace(
            reading,
            total=self.gpu.total,
            capacity=sum(self.snapshot.memory) if self.snapshot.memory else None,
            stalled=self.stalled,
            no_load=self._no_load,
            error=error,
        )
        self._start_interval(has_context, had_children=reading.children > 0)
        return labelled

    def _start_interval(self, has_context: bool, had_children: bool) -> None:
        doubts = self._doubts_now()
        self._had_children = doubts.blind and (had_children or self._roles.has_children())
        # A label that no longer holds must be withdrawn at the next edge, even if nothing else changes.
        self.news = doubts != self._doubts
        self._doubts, self._had_context, self.stalled = doubts, has_context, False

    def _cut(self, time: float, has_context: bool, by_whole_gpu: bool) -> DriverReading:
        used = self.snapshot.used
        if self._whole.base is None:  # at the first look, there is no earlier level to compare with
            may_be_the_jobs = has_context or self._roles.attached or self._children()
            self._whole.start_again(time, 0 if may_be_the_jobs else used)
        by_pid, whole, *_ = self._cut_all(time)
        if not by_whole_gpu:
            self._whole.start_again(time, used - by_pid.own - by_pid.children)
            return structs.replace(by_pid, attribution=self._attribution_by_pid())
        if not (has_context or self._had_context or self._had_children):  # nothing of the job's can be there
            self._whole.start_again(time, used)
            return structs.replace(by_pid, attribution="device")
        self._whole.follow_down()
        return structs.replace(whole if has_context else as_childrens(whole), attribution="device")

    def _attribution_by_pid(self) -> Attribution:
        if self._doubts.guessed:
            return "device"
        return "matched" if self._roles.matched else "pid"
