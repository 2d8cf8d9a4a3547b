"""This process's sessions, from their start to its exit or a fork, and the edges of its own."""

import atexit
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress

from gpuprobe import driver
from gpuprobe.allocators import ALLOCATORS
from gpuprobe.errors import GPUProbeError
from gpuprobe.measuring.readings import HELD
from gpuprobe.measuring.session import EdgeRequest, Session, Span

_SETTINGS = ("GPUPROBE_SIMULATE", "GPUPROBE_LEASE_DIR", "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER")
"""The variables that decide which GPUs a session's sampler follows."""

_sessions: set[Session] = set()
_own: Session | None = None
_own_settings: list[str | None] = []
_choosing = threading.RLock()


def open_session(root: int | None = None) -> Session:
    """A new session, for this process or for `root`. It is closed at exit, if not before."""
    with suppress(GPUProbeError):  # first, so that the simulator tidies up after our sampler has gone
        driver.cuda()
    session = Session(root)
    _sessions.add(session)
    atexit.register(session.close)
    return session


def close_session(session: Session) -> None:
    """End a session and its sampler."""
    _sessions.discard(session)
    atexit.unregister(session.close)
    session.close()


def own_session() -> Session:
    """This process's session. An idle one is replaced if the environment now means other GPUs."""
    global _own, _own_settings
    with _choosing:
        if _own and _own.in_use:
            return _own
        settings = [os.environ.get(name) for name in _SETTINGS]
        if _own and settings != _own_settings:
            close_session(_own)
            _own = None
        if _own is None:
            _own, _own_settings = open_session(), settings
            ALLOCATORS.around_release = inner_edge
        return _own


def edge(
    *,
    begin: Sequence[Span] = (),
    end: Sequence[Span] = (),
    pause: Sequence[Span] = (),
    resume: Sequence[Span] = (),
    quick: bool = False,
    unless_kept: bool = False,
    just_read: bool = False,
) -> None:
    """Begin, end, pause and resume spans, all on one reading. The first call starts the sampler.

    A `quick` edge is for hot loops. It waits for a fresh reading only if something was seen to change, or
    while such waits stay under 1% of the time. `EdgeRequest` describes the other two switches.
    """
    running = end or pause or resume
    session = running[0].session if running else None
    if session is None and (begin or not running):
        session = own_session()
    if session:
        session.edge(EdgeRequest(begin, end, pause, resume, quick, unless_kept, just_read))


def inner_edge() -> None:
    """Take a fresh reading if anything is being measured."""
    if _own:
        _own.edge(EdgeRequest())


def look_ahead() -> None:
    """Call it when the job's code has finished and an edge will follow, to save that edge its wait."""
    if _own:
        _own.look_ahead()


def glance() -> None:
    """Like `inner_edge`, but only while such readings take under 1% of the time."""
    if _own:
        _own.glance()


@contextmanager
def holding(uuid: str) -> Iterator[Callable[[int], None]]:
    """Around a change to a hold. Tell the function that it gives by how many bytes the hold changed."""
    changes: list[int] = []
    # Another thread's edge in the middle would see the new block, and not yet know it for a hold.
    with _own.lock if _own else nullcontext():
        inner_edge()
        try:
            yield changes.append
        finally:
            HELD[uuid] = HELD.get(uuid, 0) + sum(changes)
            if _own:
                _own.edge(EdgeRequest(holding=True))


def _after_fork() -> None:
    global _own, _choosing
    _own, _choosing = None, threading.RLock()
    HELD.clear()
    while _sessions:
        session = _sessions.pop()
        atexit.unregister(session.close)
        session.disown()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
