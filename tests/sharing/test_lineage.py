"""Keys and ancestors of real processes."""

import os
import signal

from gpuprobe import _process
from gpuprobe.sharing.lineage import is_stopped, key_of, known_lineages, lineage_of, own_lineage
from machines import wait_until


def test_a_childs_lineage_is_its_key_and_then_its_parents(job):
    child = job()
    expected = (key_of(child.pid), *own_lineage())
    assert lineage_of(child.pid, {}) == lineage_of(child.pid, known_lineages()) == expected


def test_a_process_that_cannot_be_seen_has_no_lineage():
    assert lineage_of(2**31 - 1, known_lineages()) == ()


def test_a_stopped_process_is_told_from_another_with_its_pid(job):
    child = job()
    key = key_of(child.pid)
    assert not is_stopped(child.pid, key)
    child.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: is_stopped(child.pid, key))
    assert not is_stopped(child.pid, f"1{key}")


def test_a_process_has_ended_before_it_is_reaped(job):
    child = job()
    identity = _process.identity(child.pid)
    assert _process.is_running(identity)
    assert not _process.is_running(identity._replace(start=identity.start + 1))
    child.process.kill()
    os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
    assert not _process.is_running(identity)
