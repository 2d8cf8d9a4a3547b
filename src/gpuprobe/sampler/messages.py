"""What a job and its sampler say to each other, over a socket that keeps messages apart."""

from msgspec import Struct

from gpuprobe import _json
from gpuprobe.accounting.edges import DriverReading

MAX_SIZE = 2**16
INTERVAL = 0.005
"""Seconds between samples, unless a recorder asks otherwise."""


class _Message(Struct, tag=True, array_like=True, frozen=True, gc=False):
    pass


# From the job.


class Start(_Message, frozen=True):
    """The first message: whom to measure."""

    by: str
    parent: int
    root: int
    attached: bool
    """The root is another process than the one that asks."""
    mark: str | None
    """By which the root's orphans are known."""
    visible: list[str] | None
    """The UUIDs that CUDA sees, if it has started."""


class Configure(_Message, frozen=True):
    """How often to sample, and which children are not the job's."""

    interval: float
    peers: list[int]


class OpenFile(_Message, frozen=True):
    """Write samples to the descriptor that comes with this message."""

    key: int


class CloseFile(_Message, frozen=True):
    """Stop writing to a file."""

    key: int


class Read(_Message, frozen=True):
    """Asks for an edge's `Answer`."""

    time: float
    contexts: list[str] | None
    """The GPUs on which the job has a context. None until the sampler has said that it matters."""
    everything: bool
    """Also the GPUs on which nothing has changed."""
    last: bool
    """No span will be open after this edge."""


class AnyNews(_Message, frozen=True):
    """Asks for a `Checked`, which may save the next edge its wait for an `Answer`."""

    time: float


class ListProcesses(_Message, frozen=True):
    """After `Unmatched`: asks for a `ProcessSizes`."""


class Matched(_Message, frozen=True):
    """After `Unmatched`: the PID under which the driver lists the job, if it was found."""

    pid: int | None


# From the sampler, at any time.


class Hello(_Message, frozen=True):
    """Python has started."""


class Speed(_Message, frozen=True):
    """Whether edges should ask. The first one also says that the driver has answered."""

    too_slow: str | None


class Failed(_Message, frozen=True):
    """The sampler's last words."""

    reason: str


class Unwritable(_Message, frozen=True):
    """A recording could not be written."""

    reason: str


class News(_Message, frozen=True):
    """Something has changed since the last `Answer`."""


class Checked(_Message, frozen=True):
    """Whether, on a new poll, an `Answer` would have said anything."""

    news: bool


class Probing(_Message, frozen=True):
    """The next message will be late, since a context's size is being learnt."""


class BareContext(_Message, frozen=True):
    """The size of a context with nothing in it."""

    uuid: str
    size: int


# From the sampler, in reply.


class Answer(_Message, frozen=True):
    """The readings for an edge, by UUID."""

    gpus: dict[str, DriverReading]


class NeedContexts(_Message, frozen=True):
    """Ask again, and from now on with `contexts`."""


class Unmatched(_Message, frozen=True):
    """The job is on this GPU, but not under its PID. Polling waits until it sends `Matched`."""

    uuid: str


class ProcessSizes(_Message, frozen=True):
    """Bytes by PID, on the GPU that is being matched."""

    sizes: dict[int, int]


FromJob = Start | Configure | OpenFile | CloseFile | Read | AnyNews | ListProcesses | Matched
Reply = Answer | NeedContexts | Unmatched | ProcessSizes
FromSampler = Hello | Speed | Failed | Unwritable | News | Checked | Probing | BareContext | Reply

decode_from_job = _json.Decoder[FromJob](FromJob).decode
decode_from_sampler = _json.Decoder[FromSampler](FromSampler).decode
