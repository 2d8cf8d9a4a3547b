"""`record`, `stage` and `mark`."""

import math
import os
import socket
import tempfile
import weakref
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from types import TracebackType
from typing import Any, TypeVar, overload

from gpuprobe import driver
from gpuprobe.allocators import being_compiled
from gpuprobe.errors import InvalidValue, RecordingError
from gpuprobe.measuring.decorating import decorate
from gpuprobe.measuring.readings import Outlet
from gpuprobe.measuring.session import Meter, Span, edge, process_meter
from gpuprobe.recording.format import Lines, Sink, create, encode, header, lock
from gpuprobe.recording.reader import Recording
from gpuprobe.sampler.client import INTERVAL
from gpuprobe.sampler.process_roles import family_mark
from gpuprobe.units import parse_duration

_INHERITED = "GPUPROBE_RECORDING"
_MIN_INTERVAL = 0.001
F = TypeVar("F", bound=Callable[..., Any])
StrPath = str | os.PathLike[str]

_recorders: list["Recorder"] = []
_looked_for_inherited = _had_cuda = False


def _remove(path: str) -> None:
    with suppress(OSError):
        os.unlink(path)


class RecordingFile:
    """A recording that this process, and others on this machine, append to.

    With no path it is a temporary file with no name, which nothing can leave behind.
    """

    def __init__(self, path: StrPath | None = None, *, existing: bool = False) -> None:
        self.path = None if path is None else os.path.abspath(os.path.expanduser(path))
        try:
            if self.path is None:
                descriptor, address = self._temporary()
            elif existing:
                Lines(self.path)  # a stale address may by now lead to any other file
                descriptor, address = os.open(self.path, os.O_WRONLY | os.O_APPEND), self.path
            else:
                descriptor, address = create(self.path), self.path
        except OSError as error:
            raise RecordingError(
                f"cannot write {self.path or 'a temporary file'}: {error.strerror}; choose another path"
            ) from None
        self.sink = Sink(descriptor)
        self.address = address
        """What other processes open, with `existing=True`."""
        if not existing:
            self.sink.write(encode(header(driver.simulated())))
            if self.sink.error:
                raise RecordingError(f"cannot write {self.address}: {self.sink.error}; choose another path")

    def _temporary(self) -> tuple[int, str]:
        made, name = tempfile.mkstemp(prefix="gpuprobe-")
        os.close(made)
        descriptor = os.open(name, os.O_WRONLY | os.O_APPEND)
        if os.path.exists(address := f"/proc/{os.getpid()}/fd/{descriptor}"):
            os.unlink(name)
            return descriptor, address
        weakref.finalize(self, _remove, name)  # without /proc it needs its name
        return descriptor, name

    def note(self, kind: str, name: str, values: Mapping[str, object]) -> None:
        """Store facts about the spans of one name, such as a test's outcome. See `Recording.notes`."""
        self.sink.write(encode({"type": "note", "kind": kind, "name": name, "values": values}))

    def read(self) -> Recording:
        return Recording(self.address)

    def close(self) -> None:
        """The sampler shares the lock and lets go a moment later, so the path is freed here."""
        if self.sink.close.alive:
            lock(self.sink.file.fileno(), release=True)
            self.sink.close()


class Recorder:
    """Records timelines and stages between `start()` and `stop()`, or in a `with` block."""

    def __init__(
        self,
        path: StrPath | RecordingFile | None = None,
        *,
        pid: int | None = None,
        interval: float | str | None = None,
        label: str | None = None,
        peers: Collection[int] = (),
        on_stage: Callable[[Span], None] | None = None,
    ) -> None:
        """`label` names this process in reports. `peers` are children that record themselves, such as other
        ranks, and do not count as ours. `on_stage` is called as each `gpuprobe.stage` ends.
        """
        self._interval = INTERVAL if interval is None else parse_duration(interval)
        if not _MIN_INTERVAL <= self._interval < math.inf:
            raise InvalidValue(f"cannot sample every {interval!r}; give seconds, from {_MIN_INTERVAL} up")
        self._pid = None if pid == os.getpid() else pid
        if self._pid is not None and not (isinstance(pid, int) and os.path.exists(f"/proc/{pid}")):
            raise InvalidValue(f"there is no process {pid!r}; `gpuprobe status` lists those on the cards")
        self._target, self._label, self._peers = path, label, tuple(peers)
        self.on_stage = on_stage
        self._nested = False
        self._running: tuple[Meter, Outlet] | None = None
        self._file: RecordingFile | None = None
        self._whole = Span("", "run", recorded=False)
        self._marked: list[Span] = []
        self._recording: Recording | None = None

    def start(self) -> "Recorder":
        """Raises RecordingError if the file cannot be written. A driver that fails raises nothing."""
        if self._running:
            return self
        if self._file:
            raise RecordingError("this recorder has stopped; call gpuprobe.record again for a new recording")
        target = self._target
        self._file = target if isinstance(target, RecordingFile) else RecordingFile(target)
        self._meter = meter = Meter(self._pid) if self._pid else process_meter()
        source = {"pid": self._pid or os.getpid(), "host": socket.gethostname(), "label": self._label}
        self._file.sink.write(encode({"type": "source", "by": meter.by, **source, "nested": self._nested}))
        self._running = meter, Outlet(self._file.sink, self._interval, self._peers)
        try:
            meter.open(self._running[1], self._whole)
        except BaseException:  # Ctrl-C, while the sampler starts
            self.stop()
            raise
        if not self._pid:
            _recorders.append(self)
        return self

    def stop(self) -> None:
        if not self._running:
            return
        (meter, outlet), self._running = self._running, None
        with suppress(ValueError):
            _recorders.remove(self)
        meter.shut(outlet, [*self._marked, self._whole])
        if self._pid:
            meter.close()
        if self._file and self._file.path and self._file is not self._target:
            with suppress(RecordingError):  # open it now, in case it is moved or replaced later
                self._recording = self._file.read()
            self._file.close()

    def __enter__(self) -> "Recorder":
        return self.start()

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.stop()

    def mark(self, name: str) -> None:
        """Begin a stage that lasts until the next mark."""
        if self._running:
            ending, self._marked = self._marked, [Span(str(name))]
            self._running[0].edge(self._marked, ending, quick=True)

    def _started_file(self) -> RecordingFile:
        if self._file is None:
            raise RecordingError("nothing is recorded yet; call start(), or use the recorder in a with block")
        return self._file

    @property
    def recording(self) -> Recording:
        """The recording; while it runs, up to now."""
        if self._running:
            self._running[0].edge(always_write=True)
            return self._started_file().read()
        self._recording = self._recording or self._started_file().read()
        return self._recording

    @property
    def failure(self) -> str | None:
        """Why the driver gives no readings at all, as on a machine with no GPU."""
        return self._meter.failure if self._running else None

    def child_environment(self) -> dict[str, str]:
        """Variables with which a child's `gpuprobe.stage` spans go into this recording."""
        return {_INHERITED: self._started_file().address, family_mark(os.getpid()): "1"}


def record(
    path: StrPath | None = None, *, pid: int | None = None, interval: float | str | None = None
) -> Recorder:
    """A recorder for this process, or `pid`, and its descendants. It samples every `interval` seconds."""
    return Recorder(path, pid=pid, interval=interval)


def _recording() -> bool:
    global _looked_for_inherited
    if not _looked_for_inherited:
        _looked_for_inherited = True
        if address := os.environ.get(_INHERITED):
            with suppress(RecordingError):  # whoever was recording has gone
                recorder = Recorder(RecordingFile(address, existing=True))
                recorder._nested = True
                recorder.start()
    return bool(_recorders)


class Stage:
    """A named span in every running recording. A context manager and a decorator."""

    __slots__ = ("_name", "_spans")

    def __init__(self, name: str) -> None:
        self._name = name
        self._spans: list[Span | None] = []

    def __enter__(self) -> None:
        span = Span(self._name) if not being_compiled() and _recording() else None
        if span:
            edge(begin=(span,), quick=True)
        self._spans.append(span)

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if span := self._spans.pop():
            edge(end=(span,), quick=True)
            for recorder in _recorders:
                if recorder.on_stage:
                    recorder.on_stage(span)

    def __call__(self, function: F) -> F:
        return decorate(function, lambda: Stage(self._name))


@overload
def stage(name: str) -> Stage: ...
@overload
def stage(name: F) -> F: ...
def stage(name: str | F) -> Stage | F:
    """Name a block or a function in the recording. Stages nest, and do nothing when nothing records."""
    return Stage(name.__name__)(name) if callable(name) else Stage(str(name))


def mark(name: str) -> None:
    """`mark` on the newest running recorder, if there is one."""
    if not being_compiled() and _recording():
        _recorders[-1].mark(name)


def _before_fork() -> None:
    global _had_cuda
    _had_cuda = _INHERITED in os.environ and not driver.simulated() and driver.cuda().started()


def _after_fork() -> None:
    """A fork made after CUDA started, such as a data loader's worker, cannot use it, so needs no sampler."""
    global _looked_for_inherited
    _looked_for_inherited = _had_cuda
    _recorders.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork)
