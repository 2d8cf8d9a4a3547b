"""Keeps a sampler alive, and tells it of the open recordings."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from gpuprobe._time import now
from gpuprobe.recording.records import GapRecord, Record
from gpuprobe.recording.writer import Sink
from gpuprobe.sampler import messages
from gpuprobe.sampler.client import SamplerClient

_MAX_DEATHS = 3
_DEATHS_WITHIN = 60.0


@dataclass(eq=False)
class Output:
    """An open recording, and what it asks of the sampler."""

    sink: Sink
    interval: float = messages.INTERVAL
    peers: Collection[int] = ()


class Connection:
    """One process's sampler, started when it is first needed, and the recordings that both write to."""

    def __init__(self, by: str, root: int | None, on_unwritable: Callable[[str], None]) -> None:
        self._by, self._root, self._on_unwritable = by, root, on_unwritable
        self.client: SamplerClient | None = None
        self.outputs: list[Output] = []
        self._deaths: list[float] = []

    def connect(self) -> SamplerClient:
        """Start a sampler, and wait for it."""
        self.client = SamplerClient(self._by, self._root, self._on_unwritable)
        for output in self.outputs:
            self._introduce(output)
        self.client.wait_until_ready()
        return self.client

    def replace(self, killed: SamplerClient) -> SamplerClient:
        """Start another sampler in place of one that was killed, unless that keeps happening."""
        self.write(GapRecord(self._by, None, killed.failure or ""))
        killed.close()
        recent = [time for time in self._deaths if now() - time < _DEATHS_WITHIN]
        self._deaths = [*recent, now()]
        return self.connect() if len(self._deaths) <= _MAX_DEATHS else killed

    def add(self, output: Output) -> None:
        """Start writing to a recording."""
        self.outputs.append(output)
        self._introduce(output)

    def remove(self, output: Output) -> None:
        """Stop writing to a recording."""
        self.outputs.remove(output)
        if self.client:
            self.client.send(messages.CloseFile(id(output)))
            self._configure(self.client)

    def write(self, record: Record) -> None:
        """Append a record to every open recording."""
        for output in self.outputs:
            output.sink.write(record)
            if output.sink.error:
                self._on_unwritable(output.sink.error)

    def disown(self) -> None:
        """In a forked child: close what was inherited, and leave it to the parent."""
        while self.outputs:
            self.outputs.pop().sink.close()
        if self.client:
            self.client.disown()

    def _introduce(self, output: Output) -> None:
        if self.client:
            self._configure(self.client)
            self.client.send(messages.OpenFile(id(output)), output.sink.file.fileno())

    def _configure(self, client: SamplerClient) -> None:
        interval = min((output.interval for output in self.outputs), default=messages.INTERVAL)
        client.send(messages.Configure(interval, [pid for output in self.outputs for pid in output.peers]))
