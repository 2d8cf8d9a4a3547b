import fcntl
import json
import os
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from gpuprobe import sharing
from machines import wait_until


def test_a_killed_holder_frees_its_lease_and_memory(job):
    holder, me = job(), job()
    holder("select(); hold('8GiB')")
    holder("import gc; gc.collect()")
    assert "is leased by" in me.error("select()")
    holder.kill()
    assert me("gpu().used, indices(select())") == [0, [0]]


def test_a_forked_child_neither_ends_nor_prolongs_its_parents_lease(job):
    parent = job()
    parent("lease = select()")
    parent("(os.wait() if os.fork() else (lease.release(), sys.exit()))")
    assert len(sharing.leases()) == 1
    child = parent("os.fork() or (time.sleep(600), os._exit(0))")
    try:
        parent.kill()
        assert wait_until(lambda: sharing.leases() == [])
    finally:
        os.kill(child, signal.SIGKILL)


def test_no_file_is_left_at_exit(machine):
    machine.run("select_and_hold.py::size_held_until_exit", 10)
    assert list((machine.folder / "leases").iterdir()) == []


def test_children_compete_inside_their_parents_gpus_and_pass_the_outer_queue(machine, job, queued):
    machine.cards("2x24GiB")
    parent = job()
    parent("select(2)")
    queued(job(), "select(wait=60)")
    parent("children = []")
    start = "children.append(start('select_one_and_stay.py')) or children[-1].stdout.readline()"
    assert [parent(start) for _ in range(3)] == ["0\n", "1\n", ""]
    assert "is leased by" in parent("children[-1].stderr.read()")


def test_ranks_that_repeat_their_parents_select_share_its_gpus(machine):
    machine.cards("4x24GiB")
    machine.neighbour(0, device=0)
    output = machine.run("ddp_ranks.py")
    assert output.stdout.splitlines() == ["[1, 2]"] * 3


def test_junk_and_links_in_the_folder_harm_nobody(machine, job):
    folder, precious = machine.folder / "leases", machine.folder / "precious"
    precious.write_text("keep")
    holder = job()
    holder("lease = select()")
    sound = json.loads(next(folder.iterdir()).read_text())
    holder("lease.release()")
    names = (folder / f"{number:016x}.1.lease" for number in range(100))
    next(names).symlink_to(precious)
    next(names).mkdir()
    os.mkfifo(next(names))
    (folder / "notes.txt").write_text("keep")
    damage = [{"size": "8"}, {"lineage": []}, {"base": []}, {"cards": [[]]}, {"since": float("nan")}]
    locked = []
    for text in ["", "[" * 50000, "null", "\xff", *(json.dumps(sound | change) for change in damage)]:
        locked.append(next(names).open("w", encoding="latin-1"))
        print(text, file=locked[-1], flush=True)
        fcntl.flock(locked[-1], fcntl.LOCK_EX)
    try:
        assert job()("indices(select())") == [0]
    finally:
        for file in locked:
            file.close()
    assert precious.read_text() == (folder / "notes.txt").read_text() == "keep"


def test_with_an_unusable_folder_the_job_goes_on_and_is_told_once(machine):
    (machine.folder / "leases").write_text("a file is in the way")
    output = machine.run("select_and_hold.py::size_held_until_exit", 0)
    assert output.stdout == f"{2**30}\n"
    assert output.stderr.count("without a lease") == 1
    assert "GPUPROBE_LEASE_DIR" in output.stderr


def test_a_umask_shuts_nobody_out(machine, job):
    job(umask=0o077)("select()")
    folder = machine.folder / "leases"
    assert folder.stat().st_mode & 0o7777 == 0o1777
    assert [path.stat().st_mode & 0o777 for path in folder.iterdir()] == [0o644]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as two users")
def test_two_users_exclude_each_other(job, monkeypatch):
    with tempfile.TemporaryDirectory(dir="/tmp") as home:
        Path(home).chmod(0o1777)
        monkeypatch.setenv("GPUPROBE_LEASE_DIR", f"{home}/leases")
        first, second = (job(umask=0o077, stderr=subprocess.STDOUT) for _ in range(2))
        for uid, each in enumerate((first, second), start=60001):
            each(f"rank(); os.seteuid({uid})")
        first("select()")
        assert f"(pid {first.pid})" in second.error("select()")
        first.kill()
        second("select()")
        assert [lease.uid for lease in sharing.leases()] == [60002]
