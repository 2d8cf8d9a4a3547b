"""Output files: checked before a long run, and replaced whole or not at all."""

import errno
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from gpuprobe.errors import GPUProbeError, RecordingError
from gpuprobe.recording.lines import Lines
from gpuprobe.recording.writer import StrPath


@contextmanager
def _explained(path: StrPath) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        cause = error.strerror or error
        raise GPUProbeError(
            f"cannot write {os.fspath(path) or repr('')}: {cause}; choose another path"
        ) from None


def _mode(path: str) -> int | None:
    """The mode of what is at `path`, if anything is. Raises if a file could not take its place."""
    try:
        mode = os.stat(path).st_mode
    except FileNotFoundError:
        mode = None
    except ValueError as error:  # a null character
        raise OSError(str(error)) from None
    if not os.path.basename(path) or stat.S_ISDIR(mode or 0):
        raise OSError(errno.EISDIR, "it names a folder, not a file")
    if mode is not None and not os.access(path, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    return mode


def _draft(folder: Path) -> Path:
    return folder / f".gpuprobe-{os.urandom(6).hex()}.tmp"


def check_writable(path: StrPath) -> None:
    """Raise GPUProbeError if a file could not be written at `path`. Leaves nothing behind."""
    with _explained(path):
        name = os.path.expanduser(path)
        mode = _mode(name)
        if mode is None or stat.S_ISREG(mode):
            draft = _draft(next(folder for folder in Path(name).resolve().parents if folder.exists()))
            draft.touch(exist_ok=False)
            draft.unlink()


def is_recording(path: str) -> bool:
    """Whether a file is a recording of any format, also one that this version cannot read."""
    with suppress(RecordingError):
        return os.path.isfile(path) and bool(Lines(path))
    return False


@contextmanager
def replacing(path: StrPath) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` if the block succeeds. A pipe or a device is written to."""
    with _explained(path):
        name = os.path.expanduser(path)
        mode = _mode(name)
        if mode is not None and not stat.S_ISREG(mode):
            with open(name, "wb") as file:
                yield file
            return
        target = Path(name).resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = _draft(target.parent)
        try:
            with draft.open("xb") as file:
                if mode is not None:
                    draft.chmod(stat.S_IMODE(mode))
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            with suppress(OSError):
                draft.unlink()


def write_atomically(path: StrPath, text: str | Iterable[str]) -> None:
    """Write text, or its pieces, as UTF-8. A failed write leaves an earlier file as it was.

    Links are followed, permissions are kept, and missing folders are made.
    """
    with replacing(path) as file:
        for piece in [text] if isinstance(text, str) else text:
            file.write(piece.encode(errors="backslashreplace"))
