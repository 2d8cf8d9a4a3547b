"""`record`."""

import math
import os
import socket
from collections.abc import Callable, Collection
from contextlib import suppress
from types import TracebackType
from typing import TYPE_CHECKING

from gpuprobe import _process
from gpuprobe.errors import InvalidValue, RecordingError
from gpuprobe.measuring.connection import Output
from gpuprobe.measuring.current import close_session, open_session, own_session
from gpuprobe.measuring.session import EdgeRequest, Session, Span
from gpuprobe.recording.records import SourceRecord
from gpuprobe.recording.writer import RecordingFile, StrPath
from gpuprobe.sampler.messages import INTERVAL
from gpuprobe.sampler.process_roles import mark_descendants
from gpuprobe.units import parse_duration

if TYPE_CHECKING:
    from gpuprobe.reports.recording import Recording

INHERITED = "GPUPROBE_RECORDING"
"""The variable that names the recording to which a child adds its stages."""
RUNNING: list["Recorder"] = []
"""The recorders of this process that have started and not stopped, oldest first."""
_MIN_INTERVAL = 0.001


def _checked_interval(interval: float | str | None) -> float:
    seconds = INTERVAL if interval is None else parse_duration(interval)
    if not _MIN_INTERVAL <= seconds < math.inf:
        raise InvalidValue(f"cannot sample every {interval!r}; give seconds, from {_MIN_INTERVAL} up")
    return seconds


def _other_process(pid: int | None) -> int | None:
    """None for this process."""
    if pid is None or pid == os.getpid():
        return None
    if not isinstance(pid, int) or _process.identity(pid) is None:
        raise InvalidValue(f"there is no process {pid!r}; `gpuprobe status` lists those on the GPUs")
    return pid


def _open(file: RecordingFile) -> "Recording":
    from gpuprobe.reports.recording import Recording  # a job that only records does not pay for reports

    return Recording(file.address)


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
        nested: bool = False,
    ) -> None:
        """`record` describes the first three arguments.

        Args:
            label: Names this process in reports.
            peers: Children that record themselves, such as other ranks, and do not count as the job's.
            on_stage: Called as each `gpuprobe.stage` ends.
            nested: This process only adds its stages to a recording that an ancestor makes of it.
        """
        self._interval, self._pid = _checked_interval(interval), _other_process(pid)
        self._target, self._label, self._peers, self._nested = path, label, tuple(peers), nested
        self.on_stage = on_stage
        self._running: tuple[Session, Output] | None = None
        self._file: RecordingFile | None = None
        self._whole = Span("", "run", recorded=False)
        self._marked: list[Span] = []
        self._recording: Recording | None = None

    def start(self) -> "Recorder":
        """Start recording. A file that cannot be written raises RecordingError; a broken driver does not."""
        if self._running:
            return self
        if self._file:
            raise RecordingError("this recorder has stopped; call gpuprobe.record again for a new recording")
        target = self._target
        self._file = target if isinstance(target, RecordingFile) else RecordingFile(target)
        session = open_session(self._pid) if self._pid else own_session()
        pid = self._pid or os.getpid()
        self._file.sink.write(SourceRecord(session.by, pid, socket.gethostname(), self._label, self._nested))
        output = Output(self._file.sink, self._interval, self._peers)
        self._running = session, output
        try:
            session.start_recording(output, self._whole)
        except BaseException:  # Ctrl-C, while the sampler starts
            self.stop()
            raise
        if not self._pid:
            RUNNING.append(self)
        return self

    def stop(self) -> None:
        """Stop recording. A second call does nothing."""
        if not self._running:
            return
        session, output = self._running
        self._running = None
        with suppress(ValueError):
            RUNNING.remove(self)
        session.stop_recording(output, [*self._marked, self._whole])
        if self._pid:
            close_session(session)
        if self._file and self._file.path and self._file is not self._target:
            with suppress(RecordingError):  # open it now, in case it is moved or replaced later
                self._recording = _open(self._file)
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
            self._running[0].edge(EdgeRequest(begin=self._marked, end=ending, quick=True))

    def _started_file(self) -> RecordingFile:
        if self._file is None:
            raise RecordingError("nothing is recorded yet; call start(), or use the recorder in a with block")
        return self._file

    @property
    def recording(self) -> "Recording":
        """The recording; while it runs, up to now."""
        if self._running:
            self._running[0].edge(EdgeRequest(always_write=True))
            return _open(self._started_file())
        self._recording = self._recording or _open(self._started_file())
        return self._recording

    @property
    def failure(self) -> str | None:
        """Why the driver gives no readings at all, as on a machine with no GPU."""
        return self._running[0].failure if self._running else None

    def child_environment(self) -> dict[str, str]:
        """Variables with which a child's `gpuprobe.stage` spans go into this recording."""
        return {INHERITED: self._started_file().address, mark_descendants(os.getpid()): "1"}


def record(
    path: StrPath | None = None, *, pid: int | None = None, interval: float | str | None = None
) -> Recorder:
    """A recorder for this process, or `pid`, and its descendants. It samples every `interval` seconds."""
    return Recorder(path, pid=pid, interval=interval)
