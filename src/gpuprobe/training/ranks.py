"""What the ranks tell each other: once before the work, and once after it. Nothing in between.

Every use of `torch.distributed` is here. A job with one rank needs none of it.
"""

import os
import socket
import time
from dataclasses import dataclass
from typing import Any

from msgspec import Struct

from gpuprobe import _json
from gpuprobe._guard import Guard

_PATIENCE = 10.0
"""Seconds for which rank 0 waits for the other ranks' figures."""
_POLL_SECONDS = 0.01

_child_ranks: set[int] = set()
"""Their PIDs. They outlive the trainer that started them, so a later one must leave them out too."""


class _RankProcess(Struct, frozen=True):
    """What each rank tells the others before the work."""

    host: str
    parent: int
    pid: int


@dataclass(frozen=True)
class Team:
    """This process's place among the ranks of one call to a trainer."""

    rank: int
    size: int
    call_name: str
    """The same on every rank, and for no other call."""
    child_ranks: tuple[int, ...]
    """The PIDs of ranks that this process started, as under `ddp`. They measure themselves."""
    connected: bool
    """Whether there are other ranks that can be reached."""

    def share(self, message: str, *, wait: bool) -> dict[int, str]:
        """Rank 0 gets every rank's message that arrives in time, and any other rank only its own.

        This uses the job's store, since a collective would hang beside a rank that failed or is far behind.
        """
        messages = {self.rank: message}
        if not self.connected:
            return messages
        with Guard():  # the store went with rank 0, or the job closed it
            if self.rank == 0:
                self._collect(messages, _PATIENCE if wait else 0)
            else:
                _job_store().set(self._key(self.rank), message)
        return messages

    def _collect(self, messages: dict[int, str], seconds: float) -> None:
        store = _job_store()
        deadline = time.monotonic() + seconds
        for rank in range(1, self.size):
            if _wait_for_key(store, self._key(rank), deadline):
                messages[rank] = store.get(self._key(rank)).decode()

    def _key(self, rank: int) -> str:
        return f"gpuprobe/{self.call_name}/{rank}"


def _job_store() -> Any:
    """The key-value store in which the ranks found each other. This is a private API of torch."""
    import torch.distributed

    return torch.distributed.distributed_c10d._get_default_store()


def _wait_for_key(store: Any, key: str, deadline: float) -> bool:
    """Whether the key came in time."""
    while not store.check([key]):
        if time.monotonic() >= deadline:
            return False
        time.sleep(_POLL_SECONDS)
    return True


def _has_process_group() -> bool:
    import torch.distributed

    return torch.distributed.is_initialized()


def _find_child_ranks() -> list[int]:
    """The PIDs of the ranks that are this process's children. This is a collective."""
    import torch.distributed

    own = _RankProcess(socket.gethostname(), os.getppid(), os.getpid())
    messages = [b""] * torch.distributed.get_world_size()
    torch.distributed.all_gather_object(messages, _json.encode(own))
    everyone = map(_json.Decoder[_RankProcess](_RankProcess).decode, messages)
    return [other.pid for other in everyone if other.host == own.host and other.parent == own.pid]


def new_call_name(task: str) -> str:
    """A name for a call such as `fit`, with the time in it. Every rank must go by rank 0's."""
    return f"{task}-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"


def meet(rank: int, size: int, call_name: str) -> Team:
    """Find this rank's team. Every rank must call this, before the work."""
    connected = size > 1 and _has_process_group()
    if connected:
        _child_ranks.update(_find_child_ranks())
    return Team(rank, size, call_name, tuple(_child_ranks), connected)
