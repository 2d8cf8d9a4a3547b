"""The job's end of the line to its sampler. No wait here is unbounded. sampler.py is the other end."""

import marshal
import os
import random
import select
import socket
import subprocess
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from gpuprobe import driver
from gpuprobe.errors import GPUProbeError
from gpuprobe.recording.format import now
from gpuprobe.sampler.process_roles import descendants, family_mark

INTERVAL = 0.005
MAX_MESSAGE = 2**16

_LAUNCH_WAIT = 20.0
"""For Python to start, which says nothing about the driver and can be slow on a busy machine."""
_START_WAIT = 2.0
_ANSWER_WAIT = 1.0
NO_ANSWER = "the NVIDIA driver did not answer in time"
_DIED = "the sampler process was killed"
_GAVE_UP = "the sampler process keeps being killed"

Readings = dict[str, dict[str, Any]]


class Link:
    def __init__(self, by: str, root: int | None, warn: Callable[[str], None]) -> None:
        """Launch a sampler for this process, or for the running job `root`."""
        self._warn, self._attached = warn, root is not None
        self.failure: str | None = None
        """Why this sampler will never answer."""
        self.news = True
        """Whether the sampler has seen anything since its last reading."""
        self.late: Readings | None = None
        """An answer that came after its edge had given up."""
        self.bare_contexts: dict[str, int] = {}
        """By UUID, the size of a context with nothing in it, where that is known."""
        self._slow: str | None = NO_ANSWER
        self._asking = self._contexts_matter = self._hello = False
        self._deadline = 0.0
        self._reply: tuple[Any, ...] | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self._channel: socket.socket | None = None
        try:
            driver.require_linux()
            self._cuda = driver.cuda()
            self._launch(by, root)
        except (GPUProbeError, OSError) as error:
            self.failure = str(error)

    def _launch(self, by: str, root: int | None) -> None:
        settings = {
            "by": by,
            "parent": os.getpid(),
            "root": root or os.getpid(),
            "attached": self._attached,
            "mark": None if root else family_mark(os.getpid()),
            "visible": self._cuda.uuids() if root is None and self._cuda.started() else None,
        }
        command = driver.helper_command("gpuprobe.sampler.main", "main")
        environment = driver.helper_environment(os.environ)
        if root:  # the job's cards need not be ours
            environment.pop("CUDA_VISIBLE_DEVICES", None)
        self._channel, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._channel.setblocking(False)
        self._waiting = select.poll()
        self._waiting.register(self._channel, select.POLLIN)
        with theirs:
            self._process = subprocess.Popen(
                command,
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=environment,
                start_new_session=True,
            )
        self._channel.send(marshal.dumps(settings))

    def wait_until_ready(self) -> None:
        self._listen(_LAUNCH_WAIT, lambda: self._hello)
        self._listen(_START_WAIT, lambda: self._slow is not NO_ANSWER)

    @property
    def died(self) -> bool:
        return self.failure is _DIED

    def nothing_of_ours_yet(self) -> bool:
        """Whether ours is surely on no card, which needs no word from the driver."""
        if self.failure or self._attached or not self._process or self._cuda.started():
            return False
        return set(descendants(os.getpid())) <= {self._process.pid}

    def send(self, *message: Any, descriptor: int | None = None) -> None:
        if self._channel and not self.failure:
            data = marshal.dumps(message)
            with suppress(OSError):  # a sampler that has gone is noticed when we listen
                if descriptor is None:
                    self._channel.send(data, socket.MSG_NOSIGNAL)
                else:
                    socket.send_fds(self._channel, [data], [descriptor], socket.MSG_NOSIGNAL)

    def _listen(self, wait: float, done: Callable[[], object]) -> None:
        """Take messages until `done()`, or until none comes within `wait` seconds."""
        deadline = now() + wait
        while self._channel and not self.failure and not done():
            if not self._waiting.poll(max(0.0, deadline - now()) * 1000):
                return
            try:
                data = self._channel.recv(MAX_MESSAGE)
            except ConnectionResetError:  # its last words may still be in the queue
                continue
            except OSError:
                data = b""
            message = marshal.loads(data) if data else ("failed", _DIED)
            if message[0] == "probing":
                deadline = now() + driver.context_size.PROBE_TIMEOUT + _ANSWER_WAIT
            else:
                self._take(message)

    def _take(self, message: tuple[Any, ...]) -> None:
        kind = message[0]
        if kind == "news":
            self.news = True
        elif kind == "bare_context":
            self.bare_contexts[message[1]] = message[2]
        elif kind == "hello":
            self._hello = True
        elif kind == "speed":
            self._slow = message[1]
        elif kind == "failed":
            self.failure = message[1]
        elif kind == "unwritable":
            self._warn(message[1])
        else:
            self._reply = message
            self.news = self.news and kind != "reading"

    def catch_up(self) -> str | None:
        """Take what has come in. Returns why the sampler should not be asked now, if so."""
        # An answer is still awaited only if its edge was interrupted, and then just for the rest of its time.
        while not self.failure and self._waiting.poll(max(0.0, self._deadline - now()) * 1000 * self._asking):
            self._listen(0, lambda: self._reply)
            if reply := self._take_reply():
                if reply[0] == "unmatched":
                    self.send("matched", None)
                elif reply[0] != "rows":
                    self._asking, self.late = False, reply[1] if reply[0] == "reading" else None
        return self.failure or (NO_ANSWER if self._asking else self._slow)

    def _take_reply(self) -> tuple[Any, ...] | None:
        reply, self._reply = self._reply, None
        return reply

    def _answer(self) -> tuple[Any, ...]:
        self._deadline = now() + _ANSWER_WAIT
        self._listen(_ANSWER_WAIT, lambda: self._reply)
        return self._take_reply() or ("silence",)

    def read(self, time: float, everything: bool, keep_running: bool) -> Readings | None:
        """A fresh reading of the cards that have news, or of all. None if none came in time."""
        contexts = self._cuda.contexts() if self._contexts_matter else {}
        self._asking = True
        self.send(
            "read", time, [*contexts.values()] if self._contexts_matter else None, everything, keep_running
        )
        reply = self._answer()
        if reply[0] == "contexts":
            self._contexts_matter = True
            return self.read(time, everything, keep_running)
        if reply[0] == "unmatched":
            pid = None
            try:
                pid = self._find_own_row(
                    next(ordinal for ordinal in contexts if contexts[ordinal] == reply[1])
                )
            finally:
                self.send("matched", pid)
            reply = self._answer()
        if reply[0] != "reading":
            return None
        self._asking = False
        readings: Readings = reply[1]
        return readings

    def _rows(self) -> dict[int, int]:
        self.send("list")
        reply = self._answer()
        if reply[0] != "rows":
            raise GPUProbeError(NO_ANSWER)
        rows: dict[int, int] = reply[1]
        return rows

    def _find_own_row(self, ordinal: int) -> int | None:
        """Allocate and free two random sizes, and see whose row moves by just that much both times."""
        sizes = random.SystemRandom().sample(range(driver.PAGE, 32 * driver.PAGE, driver.PAGE), 2)
        try:
            self._cuda.retain(ordinal)
            try:
                moved = [self._rows_that_move(ordinal, size) for size in sizes]
            finally:
                self._cuda.release(ordinal)
        except GPUProbeError:
            return None
        found = moved[0] & moved[1]
        return found.pop() if len(found) == 1 else None

    def _rows_that_move(self, ordinal: int, size: int) -> set[int]:
        before = self._rows()
        pointer = self._cuda.allocate(ordinal, size)
        try:
            during = self._rows()
        finally:
            self._cuda.free(ordinal, pointer)
        return {pid for pid in before if during.get(pid) == before[pid] + size}

    def close(self, *, inherited: bool = False) -> None:
        """End the sampler. A forked child only lets go of what it `inherited`."""
        self.failure = _GAVE_UP if self.died else self.failure or "measuring has ended"
        if self._channel:
            self._channel.close()
        if self._process and inherited:
            self._process.returncode = 0
        elif self._process:
            self._process.kill()
            with suppress(subprocess.TimeoutExpired):  # one that is stuck in the kernel cannot be helped
                self._process.wait(_ANSWER_WAIT)
