"""The stored form of a lease, which every release on a machine must share."""

import fcntl
import json
import re
import shutil
from pathlib import Path

import pytest

from gpuprobe import sharing
from gpuprobe.sharing.entries import Entry, decode, encode
from machines import GIB

(RELEASED,) = (Path(__file__).parent / "released_lease").iterdir()
"""A claim of 20 GiB, as commit 4e61448 wrote it."""
FIELDS = json.loads(RELEASED.read_text())
RELEASED_NAME = re.compile(r"[0-9a-f]{16}\.\d{1,12}\.lease")


def types_of(fields):
    return {name: type(value) for name, value in fields.items()}


def test_a_lease_of_the_first_release_is_seen_and_respected(machine, job):
    me = job()
    folder = machine.folder / "leases"
    folder.mkdir()
    path = Path(shutil.copy(RELEASED, folder))
    path.write_text(path.read_text().replace(FIELDS["cards"][0], me("uuid()")))
    with path.open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        (lease,) = sharing.leases()
        assert (lease.kind, lease.size, lease.label) == ("claim", 20 * GIB, "caf\xe9 \udcff")
        assert f"(pid {FIELDS['pid']}, caf\xe9 \\udcff) for 20.00 GiB" in me.error("select(free='8GiB')")


def test_leases_and_waiters_are_written_as_the_first_release_reads_them(machine, job, queued):
    """That release wants these file names and, for each key, exactly this type."""
    job()("sharing.claim([uuid()], '20GiB', label='\\udcff')")
    queued(job(), "select(free='8GiB', wait=60)")
    paths = list((machine.folder / "leases").iterdir())
    assert len(paths) == 2
    for path in paths:
        assert RELEASED_NAME.fullmatch(path.name)
        assert types_of(json.loads(path.read_text())) == types_of(FIELDS)


def test_no_key_or_value_is_lost_between_reading_and_writing():
    assert json.loads(encode(decode(RELEASED.read_bytes()))) == FIELDS


def test_a_later_releases_key_is_ignored():
    assert decode(json.dumps(FIELDS | {"priority": [1]}).encode()) == decode(RELEASED.read_bytes())


@pytest.mark.parametrize(
    "damage",
    [
        {"size": -1},
        {"size": 2**63},
        {"size": 1.5},
        {"held": True},
        {"count": -1},
        {"own": {"GPU-0": -1}},
        {"base": {"GPU-0": None}},
        {"lineage": []},
        {"pool": [0]},
        {"since": -1.0},
        {"since": 1e10},
        {"since": float("nan")},
        {"whole": "\udcff"},
    ],
    ids=ascii,
)
def test_a_value_out_of_bounds_is_no_entry(damage):
    assert decode(json.dumps(FIELDS | damage).encode()) is None


@pytest.mark.parametrize(
    ("fields", "amount"), [({"whole": True}, "whole"), ({"size": GIB}, "1.00 GiB"), ({}, "no memory")]
)
def test_the_amount_in_words(fields, amount):
    assert Entry("claim", (), ("me",), **fields).amount == amount
