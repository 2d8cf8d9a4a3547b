"""The sampler process, as the job starts it, talks to it and ends it."""

import os
import select
import socket
import subprocess
from contextlib import suppress

from gpuprobe import _json, driver
from gpuprobe.sampler import messages
from gpuprobe.sampler.process_roles import mark_descendants

DIED = "the sampler process was killed"
_EXIT_WAIT = 1.0


def _start_message(by: str, root: int | None) -> messages.Start:
    pid, cuda = os.getpid(), driver.cuda()
    if root is not None:
        return messages.Start(by, pid, root, attached=True, mark=None, visible=None)
    visible = cuda.uuids() if cuda.started() else None
    return messages.Start(by, pid, pid, attached=False, mark=mark_descendants(pid), visible=visible)


class SamplerProcess:
    """A sampler and the socket to it."""

    def __init__(self, by: str, root: int | None) -> None:
        """Start one for this process, or for the running job `root`. Raises GPUProbeError or OSError."""
        driver.require_linux()
        start = _start_message(by, root)
        command = driver.helper_command("gpuprobe.sampler.main", "main")
        environment = driver.helper_environment(os.environ)
        if start.attached:  # the job's GPUs need not be ours
            environment.pop("CUDA_VISIBLE_DEVICES", None)
        self._channel, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._channel.setblocking(False)
        self._incoming = select.poll()
        self._incoming.register(self._channel, select.POLLIN)
        with theirs:
            self._process = subprocess.Popen(
                command,
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=environment,
                start_new_session=True,
            )
        self.pid = self._process.pid
        self.send(start)

    def send(self, message: messages.FromJob, descriptor: int | None = None) -> None:
        """Raises nothing: a sampler that has gone is noticed by `receive`."""
        data = _json.encode(message)
        with suppress(OSError):
            if descriptor is None:
                self._channel.send(data, socket.MSG_NOSIGNAL)
            else:
                socket.send_fds(self._channel, [data], [descriptor], socket.MSG_NOSIGNAL)

    def receive(self, wait: float) -> messages.FromSampler | None:
        """The next message, or None if there is none within `wait` seconds."""
        while self._incoming.poll(max(0.0, wait) * 1000):
            try:
                data = self._channel.recv(messages.MAX_SIZE)
            except ConnectionResetError:  # its last words may still be in the queue
                continue
            except OSError:
                data = b""
            return messages.decode_from_sampler(data) if data else messages.Failed(DIED)
        return None

    def end(self) -> None:
        """Kill it. One that is stuck in the kernel cannot be helped, and is not waited for."""
        self._channel.close()
        self._process.kill()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_WAIT)

    def disown(self) -> None:
        """In a forked child: let go of the parent's sampler."""
        self._channel.close()
        self._process.returncode = 0
