"""All the GPUs of the machine, as the sampler follows them."""

import os
import time
from collections import deque
from collections.abc import Collection, Sequence

from gpuprobe import driver
from gpuprobe._time import now
from gpuprobe.accounting.edges import DriverReading
from gpuprobe.errors import DriverError
from gpuprobe.sampler.gpu_tracker import GPUTracker
from gpuprobe.sampler.messages import Read, Start
from gpuprobe.sampler.process_roles import ProcessRoles
from gpuprobe.sampler.sample_writer import SampleWriter

_BY_PROCESS_BUDGET = 0.02
"""The share of a core for asking for each process's load."""
_SLOW_POLL = 0.02
"""If a bare poll takes longer than this, edges stop waiting for readings."""
_LOOK_AROUND = 1.0


def why_no_gpu(gpus: Sequence[driver.GPU]) -> str:
    """Why the job can use none of the machine's `gpus`."""
    if not gpus:
        return "the NVIDIA driver finds no GPU"
    if all(gpu.error for gpu in gpus):
        return str(gpus[0].error)
    return f"CUDA_VISIBLE_DEVICES={os.environ.get('CUDA_VISIBLE_DEVICES')!r} shows no GPU"


class TrackedMachine:
    """A tracker for each GPU, on one clock that never runs backwards."""

    def __init__(self, start: Start) -> None:
        self.roles = ProcessRoles(start.root, start.mark, start.attached)
        self.writer = SampleWriter(start.by, self.roles)
        self.trackers: list[GPUTracker] = []
        self.time = 0.0
        self._visible = start.visible
        self._call_times: deque[float] = deque(maxlen=5)
        self._by_process_credit = self._next_look = 0.0

    def find_gpus(self) -> None:
        """Ask the driver for the first time. Raises DriverError if the job can use no GPU."""
        monitor = driver.monitor()
        gpus = [gpu for gpu in monitor.gpus() if not gpu.error]
        visible = self._visible or [gpu.uuid for gpu in driver.allowed(gpus, os.environ)]
        if not visible:
            raise DriverError(why_no_gpu(monitor.gpus()))
        for position, gpu in enumerate(gpus):
            tracker = GPUTracker(position, gpu, monitor, self.roles, self.writer.sample)
            tracker.wanted = gpu.uuid in visible
            self.trackers.append(tracker)
        self.writer.trackers = self.trackers

    def set_time(self, time: float) -> float:
        """An edge's time may be a little before that of the last poll, which then serves."""
        self.time = max(self.time, time)
        self.writer.time = round(self.time, 6)
        return self.time

    def poll(self, time: float, relist: bool = False) -> None:
        """Take a sample of every GPU's memory."""
        time = self.set_time(time)
        for tracker in self.trackers:
            tracker.poll(time, relist)
        self._call_times.append(self.trackers[0].poller.call_time)

    def poll_for_edge(self, time: float) -> None:
        """Like `poll`, but it makes sure of the process lists."""
        time = self.set_time(time)
        for tracker in self.trackers:
            tracker.poll(time, tracker.list_may_be_stale())

    def tick(self) -> None:
        """Read everything, as often as the driver renews its load."""
        self.poll(now(), relist=True)
        self._read_loads()
        self.writer.tick()
        if self.time >= self._next_look:
            self._next_look = self.time + _LOOK_AROUND
            self.roles.look_around()
        self.roles.keep_only({pid for tracker in self.trackers for pid in tracker.snapshot.pids})

    def _read_loads(self) -> None:
        self._by_process_credit = min(self._by_process_credit, 0) + _BY_PROCESS_BUDGET * driver.TICK
        first = int(self.time / driver.TICK) % len(self.trackers)  # so that no GPU always comes last
        for tracker in self.trackers[first:] + self.trackers[:first]:
            started = time.thread_time()
            if tracker.tick(self.time, may_ask_by_process=self._by_process_credit > 0):
                self._by_process_credit -= time.thread_time() - started

    def too_slow(self) -> str | None:
        """Why edges should not wait for the driver, if so."""
        if min(self._call_times) * len(self.trackers) <= _SLOW_POLL:
            return None
        return f"the NVIDIA driver is too slow to read ({self._call_times[-1] * 1000:.0f} ms a call)"

    def has_news(self) -> bool:
        """Whether an edge's readings would say something new."""
        return any(tracker.news and tracker.wanted for tracker in self.trackers)

    def mark_stalled(self) -> None:
        """The driver gave no answer for a while."""
        for tracker in self.trackers:
            tracker.stalled = tracker.news = True

    def set_peers(self, peers: Collection[int]) -> None:
        """These children record themselves, and are not the job's."""
        if set(peers) == set(self.roles.peers):
            return
        self.roles.set_peers(peers)
        for tracker in self.trackers:
            if not tracker.snapshot.error:
                tracker.sort(self.set_time(now()))

    def unmatched(self, contexts: Collection[str]) -> GPUTracker | None:
        """A GPU on which the job has a context, and whose list has rows, but none under the job's PID."""
        for tracker in self.trackers:
            pids = tracker.snapshot.pids
            if tracker.gpu.uuid in contexts and pids and self.roles.own not in pids:
                return tracker
        return None

    def adopt(self, pid: int) -> None:
        """The driver lists the measured process under `pid`."""
        self.roles.match(pid)
        for tracker in self.trackers:
            tracker.adopt(pid, self.time)

    def readings(self, request: Read) -> dict[str, DriverReading]:
        """By UUID, for the GPUs that have something to say."""
        contexts, readings = request.contexts or (), {}
        for tracker in self.trackers:
            uuid = tracker.gpu.uuid
            if reading := tracker.reading(self.time, uuid in contexts, request.everything):
                readings[uuid] = reading
        return readings
