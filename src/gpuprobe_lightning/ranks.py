"""What the ranks tell each other: once before the work, and once after it. Nothing in between."""

import os
import socket
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch.distributed

from gpuprobe_lightning import internals
from gpuprobe_lightning.packages import is_tensorboard

if TYPE_CHECKING:
    from pytorch_lightning import Trainer

_PATIENCE = 10.0
"""Seconds for which rank 0 waits for the other ranks' figures."""

_child_ranks: set[int] = set()
"""They outlive the Trainer that started them, and are not ours under a later one either."""


@dataclass(frozen=True)
class Team:
    rank: int
    size: int
    run_name: str
    """The same on every rank, and for no other run."""
    log_folder: str
    tensorboard_folder: str | None
    """That of the first TensorBoard logger."""
    peers: tuple[int, ...]
    """The PIDs of ranks that are this process's children, as under `ddp`."""
    connected: bool

    def share(self, message: str, *, wait: bool) -> dict[int, str]:
        """Rank 0 gets every rank's message that arrives in time, and any other rank only its own.

        This uses the job's store, since a collective would hang beside a rank that failed or is far behind.
        """
        messages = {self.rank: message}
        with suppress(RuntimeError, ValueError):  # the store went with rank 0, or the job closed it
            if self.connected and self.rank:
                internals.job_store().set(self._key(self.rank), message)
            elif self.connected:
                store, deadline = internals.job_store(), time.monotonic() + (_PATIENCE if wait else 0)
                for rank in range(1, self.size):
                    while not (there := store.check([self._key(rank)])) and time.monotonic() < deadline:
                        time.sleep(0.01)
                    if there:
                        messages[rank] = store.get(self._key(rank)).decode()
        return messages

    def _key(self, rank: int) -> str:
        return f"gpuprobe/{self.run_name}/{rank}"


def meet(trainer: "Trainer", task: str) -> Team:
    """Every rank must call this. Only rank 0 knows the log folder's version."""
    boards = [logger.log_dir for logger in trainer.loggers if is_tensorboard(logger)]
    run_name, board = trainer.strategy.broadcast(
        (f"{task}-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}", boards[0] if boards else None)
    )
    folder = trainer.log_dir or trainer.default_root_dir
    connected = trainer.world_size > 1 and torch.distributed.is_initialized()
    if connected:
        host = socket.gethostname()
        everyone: list[Any] = [None] * torch.distributed.get_world_size()
        torch.distributed.all_gather_object(everyone, (host, os.getppid(), os.getpid()))
        _child_ranks.update(pid for where, parent, pid in everyone if (where, parent) == (host, os.getpid()))
    peers = tuple(_child_ranks)
    return Team(trainer.global_rank, trainer.world_size, run_name, os.fspath(folder), board, peers, connected)
