"""One rank's measuring of one call to a trainer, from the start of its recording to the closing table."""

import sys
from collections.abc import Sequence

from gpuprobe._guard import Guard
from gpuprobe.training import table
from gpuprobe.training.files import LogFolders, RankRecording
from gpuprobe.training.loggers import Loggers, PointLogger, RankLogger
from gpuprobe.training.progress import Progress, TrainingLoop
from gpuprobe.training.ranks import Team


def _loggers_of_rank(rank: int, folders: LogFolders | None, trainers_own: Sequence[PointLogger]) -> Loggers:
    """Rank 0 logs through the trainer's loggers, and any other rank into a folder of its own."""
    if folders is None or not trainers_own:
        return Loggers([])
    if rank == 0:
        return Loggers(trainers_own)
    return Loggers([RankLogger(folders.of_rank(rank))])


def _print(lines: Sequence[str]) -> None:
    with Guard():  # stderr may be closed
        sys.stderr.write("\n".join(["", *lines, ""]))


class TrainerCall:
    """Measures a call such as `fit` on one rank, from the moment that it is made until `finish`."""

    def __init__(
        self,
        task: str,
        *,
        team: Team,
        loop: TrainingLoop,
        folders: LogFolders | None,
        loggers: Sequence[PointLogger],
        guard: Guard,
    ) -> None:
        """Start the recording.

        Args:
            task: What the user called, such as `fit`.
            team: What `ranks.meet` gave.
            loop: Answers questions about the trainer's steps.
            folders: Where files go. With None, there are no files and no points.
            loggers: The trainer's own.
            guard: Goes around every use of `progress`, and decides what a failure there leads to.
        """
        self._task = task
        self._team = team
        self.guard = guard
        self.loggers = _loggers_of_rank(team.rank, folders, loggers)
        self.progress = Progress(loop, self.loggers, guard)
        self._recording = RankRecording(team, folders)
        self._recording.recorder.on_stage = self.progress.add_user_stage

    def finish(self, *, complete: bool, print_table: bool) -> None:
        """Stop measuring, show the table and write the last files.

        After a `complete` call rank 0 prints for all. Otherwise the ranks may not all get here, so each
        prints what it has, and none waits.
        """
        measured = self._stop_measuring()
        lines = self._table(measured=measured, complete=complete)
        if lines:
            is_speaker = self._team.rank == 0 or not complete
            if print_table and is_speaker:
                _print(lines)
            self.loggers.log_table(lines, self._task, self.progress.last_step())
        self.loggers.close()
        self._recording.upload()
        if measured:
            self._recording.write_timeline()

    def _stop_measuring(self) -> bool:
        """Returns whether this rank measured anything: it has a GPU, and a stage ran."""
        recorder = self._recording.recorder
        try:
            self.progress.close()
            return bool(self.progress.totals) and not recorder.failure
        finally:
            recorder.stop()

    def _table(self, *, measured: bool, complete: bool) -> list[str]:
        """Tell rank 0 this rank's figures. The table has no lines if no rank is known to have any."""
        messages = self._team.share(table.encode(self.progress.totals), wait=complete)
        parts = {rank: table.decode(message) for rank, message in messages.items()}
        if measured or any(map(table.measured, parts.values())):
            return table.render(self._task, parts, self._team.size, complete=complete)
        return []
