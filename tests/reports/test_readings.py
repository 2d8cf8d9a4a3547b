"""Whose memory is whose, and when it is unknown, in recordings of real processes."""

import io
import itertools

import pandas
import pytest

from machines import GIB, MIB, wait_until
from reports.written import EPOCH, JOB, STRANGER, Written, page_data, report, report_json


def timeline(*recordings):
    return pandas.read_csv(io.BytesIO(report(*recordings, "--timeline", "-").stdout_bytes))


def most(table, by="whose"):
    """The most GiB that each owner had, to the nearest half."""
    sizes = table[table.metric == "memory_bytes"].groupby(by).value.max()
    return {owner: round(size / GIB * 2) / 2 for owner, size in sizes.items()}


def values(table, metric):
    rows = table[table.metric == metric]
    return [
        (time, None if pandas.isna(value) else value)
        for time, value in zip(rows.time_s, rows.value, strict=True)
    ]


def test_holds_and_neighbours_are_apart_from_the_job(machine):
    machine.neighbour("3GiB")
    machine.run("jobs.py::holding", "8GiB", "4GiB")
    assert most(timeline(machine.folder / "r.jsonl")) == {"ours": 1.5, "hold": 8, "neighbour": 3.5}
    plot = report(machine.folder / "r.jsonl").stdout
    assert all(label in plot for label in ("footprint ", "holds ", "others ", "max 8.00 GiB"))


def test_a_hold_starts_when_it_is_made_where_processes_have_no_size(machine):
    machine.real_bindings(no_process_memory=True)
    machine.neighbour("3GiB")
    machine.run("jobs.py::holding", "8GiB")
    table = timeline(machine.folder / "r.jsonl")
    assert most(table) == {"unattributed": 5, "hold": 8}
    assert table[table.whose == "hold"].time_s.min() > table.time_s.min()


def test_workers_are_not_each_others_neighbours(suite):
    suite.copy("four_tests.py")
    result = suite.run("-n2", "--gpu-report-recording=r.jsonl")
    result.stdout.fnmatch_lines(["*Neighbours held nothing."])
    owners = most(timeline(suite.path / "r.jsonl"), ["whose", "owner"])
    assert [(whose, name[:3], size) for (whose, name), size in owners.items()] == [
        ("ours", "gw0", 2.5),
        ("ours", "gw1", 2.5),
    ]
    tests = report_json(suite.path / "r.jsonl")["tests"]
    assert sorted(test["nodeid"] for test in tests) == [f"test_it.py::test_it[{n}]" for n in range(4)]
    assert {test["added_bytes"] for test in tests} == {2 * GIB}


def test_ranks_merge_by_the_wall_clock(tmp_path):
    first = Written(tmp_path / "0.jsonl", label="rank 0", pid=JOB).span("train", 1, 6)
    first.memory(2, 4).memory(3.5, 4, others={STRANGER: 6}).load(4, 30).finish(6)
    second = Written(tmp_path / "1.jsonl", label="rank 1", pid=STRANGER, started=EPOCH + 3).span(
        "train", 0.1, 5
    )
    second.memory(0, 0, others={JOB: 4}).memory(0.5, 6, others={JOB: 4}).memory(4, 6).finish(5)
    files = tmp_path / "1.jsonl", tmp_path / "0.jsonl"

    table = timeline(*files)
    assert most(table, ["whose", "pid"]) == {("ours", JOB): 4, ("ours", STRANGER): 6}
    used = [(time, size and size / GIB) for time, size in values(table, "footprint_bytes")]
    assert [step for step in used if step[0] != 3] == [(0, 0), (2, 4), (3.5, 10), (7, 6), (8, None)]
    document = report_json(*files)
    assert [source["name"] for source in document["sources"]] == ["rank 1", "rank 0"]
    [train] = document["stages"]
    assert (train["peak_bytes"], train["sources"]) == (6 * GIB, ["rank 1", "rank 0"])
    assert document["usage"]["duration_s"] == 8


def test_ranks_on_gpus_of_their_own_have_no_neighbours(tmp_path):
    files = []
    for gpu, (pid, peer) in enumerate([(JOB, STRANGER), (STRANGER, JOB)]):
        written = Written(tmp_path / f"{gpu}.jsonl", gpus=2, pid=pid).span("train", 0, 2)
        files.append(written.memory(1, 2, gpu=gpu).memory(1, 0, gpu=1 - gpu, others={peer: 2}).finish(2))
    [train] = report_json(*files)["stages"]
    assert (train["peak_bytes"], train["others_bytes"], train["shared"]) == (2 * GIB, 0, False)


def test_one_pid_on_two_hosts_is_two_processes(tmp_path):
    here = Written(tmp_path / "a.jsonl", host="a").memory(1, 2, others={STRANGER: 5}).finish(2)
    there = Written(tmp_path / "b.jsonl", host="b", pid=STRANGER).memory(1, 3).finish(2)
    assert most(timeline(here, there), ["card", "whose"]) == {
        ("a GPU 0", "ours"): 2,
        ("a GPU 0", "neighbour"): 5,
        ("b GPU 0", "ours"): 3,
    }


def test_a_gpu_is_unknown_only_while_no_source_reads_it(tmp_path):
    first = Written(tmp_path / "0.jsonl").memory(0, 1).gap(2, "lost").finish(9)
    second = Written(tmp_path / "1.jsonl").memory(0, 1).gap(4, "lost").memory(6, 1).finish(9)
    steps = [step for step in values(timeline(first, second), "card_used_bytes") if step[0]]
    assert steps == [(4, None), (6, GIB), (9, None)]


@pytest.mark.parametrize(
    ("quirk", "owners"),
    [
        ("host_pids", {"ours": 2.5, "neighbour": 3.5}),
        ("hidden_neighbours", {"ours": 2.5, "neighbour": 3.5}),
        ("no_process_memory", {"unattributed": 6}),
        ("failing_list", {"unattributed": 6}),
    ],
)
def test_owners_on_odd_drivers(machine, quirk, owners):
    machine.real_bindings(**{quirk: True})
    machine.neighbour("3GiB")
    machine.run("jobs.py::allocating")
    assert most(timeline(machine.folder / "r.jsonl")) == owners


def test_a_mig_slice_has_memory_and_no_load(machine):
    machine.real_bindings(mig=0)
    machine.run("jobs.py::allocating")
    report(machine.folder / "r.jsonl", "--html", machine.folder / "r.html")
    gpu = page_data(machine.folder / "r.html")["gpus"][0]
    assert gpu["label"] == "GPU 0 (MIG 1/0)"
    assert max(itertools.accumulate(gpu["layers"][0]["mib"])) * MIB >= 2 * GIB
    assert set(gpu["load"]) == set(gpu["jobLoad"] or gpu["load"]) == {None}
    assert "n/a load: the driver gives no load" in report(machine.folder / "r.jsonl").stdout


def test_a_hold_made_with_no_driver_breaks_no_output(machine):
    machine.real_bindings(init_error=9)
    machine.run("jobs.py::only_holding")
    assert timeline(machine.folder / "r.jsonl").empty
    assert report_json(machine.folder / "r.jsonl")["usage"]["peak_bytes"] is None


def test_a_killed_job_shows_the_stage_it_died_in(machine):
    job = machine.start("jobs.py::waiting_to_be_killed")
    job.stdout.readline()
    wait_until(lambda: most(timeline(machine.folder / "r.jsonl")) == {"ours": 2.5})
    job.kill()
    job.wait()
    assert "train (unfinished)" in report(machine.folder / "r.jsonl").stdout
    assert values(timeline(machine.folder / "r.jsonl"), "footprint_bytes")[-1][1] is None
