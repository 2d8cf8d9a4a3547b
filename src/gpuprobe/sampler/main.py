"""The sampler process: it owns NVML, polls, and answers the job's edges. client.py is the other end."""

import gc
import os
import select
import socket
import threading
import time
from collections.abc import Collection
from contextlib import suppress

from gpuprobe import _json, driver
from gpuprobe._guard import Guard
from gpuprobe._time import now
from gpuprobe.errors import GPUProbeError
from gpuprobe.sampler import messages
from gpuprobe.sampler.machine import TrackedMachine
from gpuprobe.sampler.pacing import Pacer

_STALL = 2.0
"""A driver that takes longer than this over one step has stalled."""


class Sampler:
    """The main loop."""

    def __init__(self, channel: socket.socket, start: messages.Start) -> None:
        self._channel = channel
        self.machine = TrackedMachine(start)
        self.busy_since: float | None = None
        """When the present step began, for the watchdog."""
        self._pacer = Pacer(now())
        self._slow: bool | None = None
        self._told_news = False
        self._tried_to_match = start.attached
        self._contexts_sized: set[str] = set()

    def send(self, message: messages.FromSampler) -> None:
        """Tell the job."""
        self._channel.send(_json.encode(message))

    def _receive(self) -> tuple[messages.FromJob, list[int]]:
        data, descriptors, _, _ = socket.recv_fds(self._channel, messages.MAX_SIZE, 1)
        if not data:
            raise EOFError
        return messages.decode_from_job(data), descriptors

    def run(self) -> None:
        """Go on until the job hangs up, which raises EOFError or ConnectionError."""
        self.busy_since = now()
        self.machine.find_gpus()
        self.machine.poll(now())
        self._learn_context_sizes(())
        self.machine.tick()
        self._tell_speed()
        gc.freeze()
        self._pacer = Pacer(now())
        while True:
            self._step()

    @property
    def _resting(self) -> bool:
        """Never on a slow driver: no edge would ask, so only polling can tell that it has recovered."""
        return self.machine.time >= self._pacer.rest_from and not self._slow

    def _step(self) -> None:
        """Wait for a message or the next poll, and deal with it."""
        self.busy_since, cpu_before = None, time.thread_time()
        # select() takes microseconds, where poll() would round the wait up to a millisecond.
        wait = None if self._resting else max(0, self._pacer.next_poll - now())
        asked = select.select([self._channel], (), (), wait)[0]
        self.busy_since = moment = now()
        if asked:
            self._serve()
        if moment >= self._pacer.next_poll and not self._resting:
            self._poll(moment, None if asked else cpu_before)
        if self.busy_since and now() - moment > _STALL:
            self.machine.mark_stalled()

    def _poll(self, moment: float, cpu_before: float | None) -> None:
        """`cpu_before` is the thread's time before it woke, unless it has done other work since."""
        if moment >= self._pacer.next_tick:
            self.machine.tick()
            self._pacer.ticked(moment)
            self._tell_speed()
        else:
            self.machine.poll(moment)
            if cpu_before is not None:
                self._pacer.note_cost(time.thread_time() - cpu_before)
        self._pacer.polled(now())
        if not self._told_news and self.machine.has_news():
            self._told_news = True
            self.send(messages.News())
        if error := self.machine.writer.take_error():
            self.send(messages.Unwritable(error))

    def _tell_speed(self) -> None:
        too_slow = self.machine.too_slow()
        if bool(too_slow) != self._slow:
            self._slow = bool(too_slow)
            self.send(messages.Speed(too_slow))

    def _serve(self) -> None:
        message, descriptors = self._receive()
        if isinstance(message, messages.Read):
            self._wake()
            self._answer(message)
        elif isinstance(message, messages.AnyNews):
            self.machine.poll_for_edge(message.time)
            self.send(messages.Checked(self.machine.has_news()))
        elif isinstance(message, messages.OpenFile):
            self._wake()
            self.machine.writer.open(message.key, descriptors[0])
        elif isinstance(message, messages.CloseFile):
            self.machine.writer.close(message.key)
        elif isinstance(message, messages.Configure):
            self._pacer.set_interval(message.interval)
            self.machine.set_peers(message.peers)

    def _wake(self) -> None:
        was_resting = self._resting
        self._pacer.stay_awake()
        if was_resting:
            self.machine.tick()

    def _answer(self, request: messages.Read) -> None:
        machine = self.machine
        machine.poll_for_edge(request.time)
        if request.contexts is None and self._contexts_matter():
            self.send(messages.NeedContexts())
            return
        if request.contexts and not self._tried_to_match:
            self._match(request.contexts)
        self._learn_context_sizes(request.contexts or ())
        self._told_news = False
        if request.last:
            self._pacer.rest_after(machine.time)
        self.send(messages.Answer(machine.readings(request)))

    def _contexts_matter(self) -> bool:
        return not self.machine.roles.attached and any(each.in_doubt() for each in self.machine.trackers)

    def _match(self, contexts: Collection[str]) -> None:
        """Show the job a GPU's rows while it allocates. Polling waits, so those blocks never count."""
        tracker = self.machine.unmatched(contexts)
        if tracker is None:
            return
        self._tried_to_match = True
        self.send(messages.Unmatched(tracker.gpu.uuid))
        message, _ = self._receive()
        while isinstance(message, messages.ListProcesses):
            self.send(messages.ProcessSizes(_process_sizes(tracker.gpu.uuid)))
            message, _ = self._receive()
        if isinstance(message, messages.Matched) and message.pid:
            self.machine.adopt(message.pid)

    def _learn_context_sizes(self, contexts: Collection[str]) -> None:
        """Once for each GPU that the job is on. The job is waiting for us, so cannot need the memory."""
        for tracker in self.machine.trackers:
            uuid = tracker.gpu.uuid
            if uuid not in self._contexts_sized and (tracker.was_listed or uuid in contexts):
                self._contexts_sized.add(uuid)
                if size := driver.context_size.learn(tracker.gpu, self._begin_probe):
                    self.send(messages.BareContext(uuid, size))

    def _begin_probe(self) -> None:
        self.busy_since = None  # the wait is not the driver's fault
        self.send(messages.Probing())


def _process_sizes(uuid: str) -> dict[int, int]:
    with suppress(GPUProbeError):
        return {
            row.pid: row.memory for row in driver.monitor().processes(uuid) or () if row.memory is not None
        }
    return {}


def _watchdog(sampler: Sampler, channel: socket.socket, parent: int) -> None:
    """End the process when the job ends, even if the main thread is stuck in the driver."""
    hang_up = select.poll()
    hang_up.register(channel, 0)
    while not hang_up.poll(500) and os.getppid() == parent:
        since = sampler.busy_since
        if since and now() - since > _STALL:
            sampler.machine.writer.stall(since)
    sampler.machine.writer.heartbeat(now())
    os._exit(0)


def main() -> None:
    """The sampler process. Its standard input is the socket to the job."""
    channel = socket.socket(fileno=0)
    channel.setblocking(True)
    start = _json.Decoder[messages.Start](messages.Start).decode(channel.recv(messages.MAX_SIZE))
    sampler = Sampler(channel, start)
    sampler.send(messages.Hello())
    watchdog = threading.Thread(target=_watchdog, args=(sampler, channel, start.parent), daemon=True)
    watchdog.start()
    with Guard(
        lambda error: sampler.send(messages.Failed(f"the sampler failed with {error!r}; please report this"))
    ):
        try:
            sampler.run()
        except (EOFError, ConnectionError):
            watchdog.join()
        except GPUProbeError as error:
            sampler.send(messages.Failed(str(error)))
