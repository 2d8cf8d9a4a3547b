"""The sampler process: owns NVML, polls by change, and answers the job's edges. link.py is the other end."""

import gc
import marshal
import math
import os
import select
import socket
import statistics
import threading
import time
from collections import deque
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from gpuprobe import driver
from gpuprobe.errors import GPUProbeError
from gpuprobe.recording.format import now
from gpuprobe.sampler.client import INTERVAL, MAX_MESSAGE
from gpuprobe.sampler.gpu_tracker import Watch
from gpuprobe.sampler.process_roles import Family
from gpuprobe.sampler.sample_writer import Journal

_POLL_BUDGET = 0.025
"""The share of a core for polling at the default interval. Beyond it, polls are spaced out."""
_PER_PROCESS_BUDGET = 0.02
_SLOW_POLL = 0.02
"""If a bare poll takes longer than this, edges stop waiting for readings."""
_STALL = 2.0
_LOOK_AROUND = 1.0
_LINGER = 1.0
"""Polling goes on for this long after the last span, since waking costs more than an edge."""


class Sampler:
    def __init__(self, channel: socket.socket, settings: dict[str, Any]) -> None:
        self._channel = channel
        self._family = Family(settings["root"], settings["mark"], settings["attached"])
        self.journal = Journal(settings["by"], self._family)
        self._visible: list[str] | None = settings["visible"]
        self._watches: list[Watch] = []
        self._interval = self._pace = INTERVAL
        self._rest_at, self._probed = math.inf, self._family.attached
        self._told_news = False
        self._sized: set[str] = set()
        self._slow: bool | None = None
        self._call_times: deque[float] = deque(maxlen=5)
        self._poll_costs: list[float] = []
        self._per_process_credit = 0.0
        self._time = self._next_look = 0.0
        self.busy_since: float | None = None

    def _send(self, *message: Any) -> None:
        self._channel.send(marshal.dumps(message))

    def _start(self) -> None:
        monitor = driver.monitor()
        cards = [card for card in monitor.cards() if not card.error]
        visible = self._visible or [card.uuid for card in driver.allowed(cards, os.environ)]
        if not visible:
            causes = [card.error for card in monitor.cards() if card.error]
            hidden = f"CUDA_VISIBLE_DEVICES={os.environ.get('CUDA_VISIBLE_DEVICES')!r} shows no GPU"
            raise GPUProbeError(
                hidden if cards else causes[0] if causes else "the NVIDIA driver finds no GPU"
            )
        self._watches = [
            Watch(number, card, monitor, self._family, self.journal.sample)
            for number, card in enumerate(cards)
        ]
        for watch in self._watches:
            watch.wanted = watch.card.uuid in visible
        self.journal.watches = self._watches
        self._poll(now())
        self._learn_context_sizes(())
        self._tick()
        self._check_speed()

    def _learn_context_sizes(self, contexts: Collection[str]) -> None:
        """Once for each card that the job is on. The job is waiting for us, so cannot need the memory."""
        for watch in self._watches:
            uuid = watch.card.uuid
            if uuid not in self._sized and (uuid in contexts or watch.had_own_memory):
                self._sized.add(uuid)
                if size := driver.context_size.learn(watch.card, self._begin_probe):
                    self._send("bare_context", uuid, size)

    def _begin_probe(self) -> None:
        self.busy_since = None
        self._send("probing")

    def _stamp(self, time: float) -> float:
        self._time = self.journal.time = max(self._time, time)
        return self._time

    def _poll(self, time: float, relist: bool = False) -> None:
        time = self._stamp(time)
        for watch in self._watches:
            watch.poll(time, relist)
        self._call_times.append(self._watches[0].call_time)

    def _check_speed(self) -> None:
        slow = min(self._call_times) * len(self._watches) > _SLOW_POLL
        if slow != self._slow:
            self._slow = slow
            took = f"the NVIDIA driver is too slow to read ({self._call_times[-1] * 1000:.0f} ms a call)"
            self._send("speed", took if slow else None)

    def _tick(self) -> None:
        self._poll(now(), relist=True)
        self._per_process_credit = min(self._per_process_credit, 0) + _PER_PROCESS_BUDGET * driver.TICK
        turn = int(self._time / driver.TICK) % len(self._watches)  # so that no card always comes last
        for watch in self._watches[turn:] + self._watches[:turn]:
            started = time.thread_time()
            if watch.tick(self._time, self._per_process_credit > 0):
                self._per_process_credit -= time.thread_time() - started
        self.journal.tick()
        if self._time >= self._next_look:
            self._next_look = self._time + _LOOK_AROUND
            self._family.look_around()
        self._family.keep_only({pid for watch in self._watches for pid in watch.rows or ()})
        if self._poll_costs:
            budget = _POLL_BUDGET * max(1, INTERVAL / self._interval)
            self._pace = max(
                self._interval, min(statistics.median(self._poll_costs) / budget, driver.TICK / 2)
            )
            self._poll_costs.clear()

    def run(self) -> None:
        self.busy_since = now()
        try:
            self._start()
        except GPUProbeError as error:
            self._send("failed", str(error))
            return
        gc.freeze()
        next_poll, next_tick, spent = now(), now() + driver.TICK, time.thread_time()
        while True:
            self.busy_since = None
            # select() takes microseconds, where poll() would round the wait up to a millisecond.
            wait = None if self._resting else max(0, next_poll - now())
            asked = select.select([self._channel], (), (), wait)[0]
            self.busy_since = moment = now()
            if asked:
                self._serve()
            if moment >= next_poll and not self._resting:
                if moment >= next_tick:
                    next_tick = max(next_tick + driver.TICK, moment + driver.TICK / 2)
                    self._tick()
                    self._check_speed()
                else:
                    self._poll(moment)
                    if not asked:
                        self._poll_costs.append(time.thread_time() - spent)
                next_poll = max(next_poll + self._pace, now() + self._pace / 2)
                self._tell_news()
            if self.busy_since and now() - moment > _STALL:
                for watch in self._watches:
                    watch.stalled = watch.news = True
            spent = time.thread_time()

    def _tell_news(self) -> None:
        if not self._told_news and any(watch.news and watch.wanted for watch in self._watches):
            self._told_news = True
            self._send("news")
        if error := self.journal.take_error():
            self._send("unwritable", error)

    def _receive(self) -> tuple[Any, list[int]]:
        data, descriptors, _, _ = socket.recv_fds(self._channel, MAX_MESSAGE, 1)
        if not data:
            raise EOFError
        return marshal.loads(data), descriptors

    def _serve(self) -> None:
        (kind, *details), descriptors = self._receive()
        if kind == "read":
            self._read(*details)
        elif kind == "open":
            self._wake()
            self.journal.open(details[0], descriptors[0])
        elif kind == "close":
            self.journal.close(details[0])
        elif kind == "configure":
            self._interval = self._pace = details[0]
            if set(details[1]) != set(self._family.peers):
                self._family.set_peers(details[1])
                for watch in self._watches:
                    if not watch.error:
                        watch.sort(self._stamp(now()))

    @property
    def _resting(self) -> bool:
        """Never on a slow driver: no edge would ask, so only polling can tell that it has recovered."""
        return self._time >= self._rest_at and not self._slow

    def _wake(self) -> None:
        resting, self._rest_at = self._resting, math.inf
        if resting:
            self._tick()

    def _read(self, time: float, contexts: list[str] | None, everything: bool, keep_running: bool) -> None:
        """Answer an edge. `contexts` is None until the job has been told that they matter."""
        self._wake()
        time = self._stamp(time)
        for watch in self._watches:
            watch.poll(time, watch.unsure)
        if (
            contexts is None
            and not self._family.attached
            and any(watch.in_doubt() for watch in self._watches)
        ):
            self._send("contexts")
            return
        contexts = contexts or []
        for watch in self._watches:
            if watch.card.uuid in contexts and watch.rows and self._family.own not in watch.rows:
                self._match(watch, time)
        self._learn_context_sizes(contexts)
        readings = {
            watch.card.uuid: reading.brief()
            for watch in self._watches
            if (reading := watch.cut(time, watch.card.uuid in contexts, everything))
        }
        self._told_news, self._rest_at = False, math.inf if keep_running else time + _LINGER
        self._send("reading", readings)

    def _match(self, watch: Watch, time: float) -> None:
        """Show the job the card's rows while it allocates. Polling waits, so those blocks never count."""
        if self._probed:
            return
        self._probed = True
        self._send("unmatched", watch.card.uuid)
        while (message := self._receive()[0])[0] == "list":
            rows = None
            with suppress(GPUProbeError):
                rows = driver.monitor().processes(watch.card.uuid)
            self._send("rows", {row.pid: row.memory for row in rows or () if row.memory is not None})
        if pid := message[1]:
            self._family.match(pid)
            for each in self._watches:
                each.adopt(pid, time)


def _watch_over(sampler: Sampler, channel: socket.socket, parent: int) -> None:
    """End the process when the job ends, even if the main thread is stuck in the driver."""
    hang_up = select.poll()
    hang_up.register(channel, 0)
    while not hang_up.poll(500) and os.getppid() == parent:
        if (since := sampler.busy_since) and now() - since > _STALL:
            sampler.journal.stall(since)
    sampler.journal.heartbeat(now())
    os._exit(0)


def main() -> None:
    channel = socket.socket(fileno=0)
    channel.setblocking(True)
    settings = marshal.loads(channel.recv(MAX_MESSAGE))
    sampler = Sampler(channel, settings)
    channel.send(marshal.dumps(("hello",)))
    guard = threading.Thread(target=_watch_over, args=(sampler, channel, settings["parent"]), daemon=True)
    guard.start()
    try:
        sampler.run()
    except (EOFError, ConnectionError):
        guard.join()
    except Exception as error:
        channel.send(marshal.dumps(("failed", f"the sampler failed with {error!r}; please report this")))
