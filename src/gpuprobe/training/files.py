"""Where one rank's recording and timeline go. A file that cannot be written is left out, with a warning."""

import os
import shutil
import tempfile
from dataclasses import dataclass

from gpuprobe import reports
from gpuprobe._guard import attempt, warn
from gpuprobe.errors import RecordingError
from gpuprobe.measuring import Recorder
from gpuprobe.training.ranks import Team


@dataclass(frozen=True)
class LogFolders:
    """The trainer's folders, as paths or as URLs that fsspec knows. They are the same on every rank."""

    main: str
    tensorboard: str | None
    """That of its first TensorBoard logger."""

    def of_rank(self, rank: int) -> str:
        """Where a rank other than 0 writes its curves."""
        return os.path.join(self.tensorboard or self.main, f"rank{rank}")


def _copy(path: str, url: str) -> None:
    import fsspec  # it comes with torch

    with open(path, "rb") as source, fsspec.open(url, "wb", expand=False) as target:
        shutil.copyfileobj(source, target)


class RankRecording:
    """Records one rank from the moment that it is made, and leaves the files in the log folders."""

    def __init__(self, team: Team, folders: LogFolders | None) -> None:
        """Without `folders` it measures all the same, and writes nothing."""
        self._team = team
        self._upload_to: str | None = None
        self._timeline_folder: str | None = None
        recorder = self._start_in(folders) if folders else None
        self.recorder = recorder or self._start(os.devnull)

    def _start(self, path: str | None) -> Recorder:
        return Recorder(path, label=f"rank {self._team.rank}", peers=self._team.child_ranks).start()

    def _start_in(self, folders: LogFolders) -> Recorder | None:
        """None if the file cannot be written. For a remote folder it records to a temporary one."""
        name = f"rank{self._team.rank}-{self._team.call_name}"
        path = os.path.join(folders.main, f"gpuprobe-{name}.jsonl")
        is_remote = "://" in path
        try:
            recorder = self._start(None if is_remote else path)
        except RecordingError as error:
            warn(f"the job goes on without a recording: {error}")
            return None
        if is_remote:
            self._upload_to = path
        if folders.tensorboard:
            # Its steps are milliseconds from 0, so each call's timeline is a TensorBoard run of its own.
            self._timeline_folder = os.path.join(folders.tensorboard, "timeline", name)
        return recorder

    def upload(self) -> None:
        """Copy the finished recording to the log folder, if that is remote."""
        if self._upload_to:
            with attempt(f"write {self._upload_to}"):
                _copy(self.recorder.recording.path, self._upload_to)

    def write_timeline(self) -> None:
        """Write the finished recording's timeline, if there is a TensorBoard folder."""
        folder = self._timeline_folder
        if not folder:
            return
        with attempt(f"write {folder}"), tempfile.TemporaryDirectory() as scratch:
            reports.write_tensorboard(self.recorder.recording, scratch)
            for name in os.listdir(scratch):
                _copy(os.path.join(scratch, name), os.path.join(folder, name))
