"""Containers, WSL, MIG and old drivers, through pynvml and libcuda."""

import json

import pytest

from machines import GIB, MIB
from stand_in_driver import CONTEXT, UNLISTED

TWO_SPANS = """
    with gpuprobe.record() as recorder:
        with gpuprobe.stage("first"):
            spike("200MiB")
        with gpuprobe.measure() as second:
            kept = allocate("100MiB")
    show([recorder.recording.stages["first"], second])
"""


@pytest.mark.parametrize(
    ("quirks", "attribution"),
    [
        ({"host_pids": True}, "matched"),
        ({"hidden_neighbours": True}, "pid"),
        ({"host_pids": True, "hidden_neighbours": True}, "matched"),
        ({"no_process_memory": True}, "device"),
        ({"failing_list": True}, "device"),
        ({"scrambled_rows": True}, "device"),
        ({"no_device_memory": True}, "pid"),
        ({"no_v3": True, "bad_name": True, "no_power": True}, "pid"),
        ({"mig": 0}, "pid"),
        ({"lost": 0}, "pid"),
    ],
    ids=str,
)
def test_our_memory_is_right_beside_a_neighbour_and_says_how_it_is_known(machine, quirks, attribution):
    machine.real_bindings("2x24GiB", **quirks)
    machine.neighbour("2GiB")
    first, second = machine.value(TWO_SPANS)
    assert (first["added"], first["kept"], second["added"]) == (200 * MIB, 0, 100 * MIB)
    assert (second["footprint"], second["attribution"]) == (100 * MIB + CONTEXT, attribution)
    # A hidden neighbour is known only as the memory that no listed process has.
    neighbour = 2 * GIB + CONTEXT + (UNLISTED if "hidden_neighbours" in quirks else 0)
    assert second["others"] == (None if attribution == "device" else neighbour)
    assert second["shared"] is not False
    assert (second["energy"] is None) == ("no_power" in quirks or "mig" in quirks)  # slices have no power


def test_the_card_is_the_one_that_cuda_uses_among_unlike_ones(machine, monkeypatch):
    machine.real_bindings("24GiB,80GiB")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    (card,) = machine.value(TWO_SPANS)[1]["devices"].values()
    assert (card["total"] // GIB, card["added"]) == (80, 100 * MIB)


def test_listing_and_recording_leave_us_on_no_card(machine):
    machine.real_bindings("24GiB,80GiB", host_pids=True)
    machine.neighbour("1GiB")
    assert machine.value("""
        gpuprobe.devices()
        with gpuprobe.record():
            pass
        show([gpuprobe.driver.cuda().started(), sum(len(card.processes) for card in gpuprobe.devices())])
    """) == [False, 1]


def test_under_mig_load_is_unknown(machine):
    machine.real_bindings(mig=0)
    usage, loads = machine.value("""
        with gpuprobe.record() as recorder:
            busy(0.7)
        show([recorder.recording.usage, list({row["load_percent"] for row in recorder.recording.timeline()})])
    """)
    assert (usage["load"], loads) == (None, [None])
    assert "no load" in usage["load_reason"]


def test_a_hidden_neighbours_load_is_not_ours_though_the_driver_says_so(machine):
    machine.real_bindings(hidden_neighbours=True)
    machine.neighbour("1GiB", duty=1)
    assert machine.value("""
        allocate(0)
        with gpuprobe.measure() as usage:
            time.sleep(1)
        show([usage.load, usage.shared])
    """) == [None, True]


def test_a_host_pid_that_happens_to_exist_here_is_still_matched(machine):
    machine.real_bindings()
    assert machine.value("""
        import stand_in_driver
        bystanders = [subprocess.Popen(["cat"], stdin=-1) for _ in range(2)]
        stand_in_driver.switch(host_pids=bystanders[1].pid - os.getpid())
        with gpuprobe.measure() as usage:
            spike("100MiB")
        show([usage.added, usage.others, usage.attribution])
    """) == [100 * MIB, 0, "matched"]


@pytest.mark.parametrize(
    ("quirk", "unlisted"), [("host_pids", 0), ("no_process_memory", UNLISTED), ("failing_list", UNLISTED)]
)
def test_a_child_that_cannot_be_told_by_its_pid_is_counted_and_labelled(machine, quirk, unlisted):
    """With no sizes in the list, the whole GPU's growth is all there is to go by."""
    machine.real_bindings(**{quirk: True})
    assert machine.value("""
        with gpuprobe.measure() as usage:
            worker = child("1GiB")
        show([usage.added, usage.attribution, usage.exact])
    """) == [GIB + CONTEXT + unlisted, "device", False]


@pytest.mark.parametrize("quirk", ["host_pids", "no_process_memory", "failing_list"])
def test_with_nothing_of_ours_on_the_card_a_new_neighbour_is_not_ours(machine, quirk):
    machine.real_bindings(**{quirk: True})
    job = machine.start("""
        with gpuprobe.measure() as usage:
            pause()
        show([usage.added, usage.footprint])
    """)
    job.stdout.readline()
    machine.neighbour("2GiB")
    assert json.loads(job.communicate("\n")[0]) == [0, 0]


def test_without_process_memory_a_pools_counters_are_preferred_to_the_whole_card(machine):
    machine.real_torch(no_process_memory=True)
    job = machine.start("torch_jobs.py::pause_in_a_span")
    job.stdout.readline()
    machine.neighbour("2GiB")
    assert json.loads(job.communicate("\n")[0]) == [100 * MIB, "allocator"]
