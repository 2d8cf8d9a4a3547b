"""Selecting and holding through the real bindings, on drivers as they are found in the field."""

import os

import pytest

import stand_in_driver
from gpuprobe import sharing
from machines import GIB, MIB
from stand_in_driver import UNLISTED

QUIRKS = ["host_pids", "hidden_neighbours", "no_process_memory", "failing_list", "no_v3", "no_device_memory"]


@pytest.mark.parametrize("quirk", [*QUIRKS, "no_power", "bad_name", "exclusive"])
def test_an_occupied_gpu_is_passed_over_and_the_other_can_be_held(machine, job, quirk):
    machine.real_bindings("2x24GiB", **{quirk: True})
    machine.neighbour(0, device=0)
    me = job()
    assert me("indices(select('all')), seen()") == [[1], [1]]
    assert me("allocate('1GiB') and hold('2GiB').size") == 2 * GIB


def test_with_unlike_gpus_it_is_the_one_that_cuda_really_uses(machine, job):
    machine.real_bindings("24GiB,80GiB")
    fastest = os.environ | {"CUDA_VISIBLE_DEVICES": "0"}
    assert job(env=fastest)("indices(select()), seen()") == [[1], [1]]
    assert job()("sharing.prefer_idle().first.index, seen()") == [0, [0, 1]]
    holder = job()
    assert "GPU 1 is leased" in holder.error("hold('1GiB', device=0)")


@pytest.mark.parametrize(("quirk", "indices"), [("lost", [0, 2]), ("mig", [0, 1, 1, 2])])
def test_uuids_are_written_where_numbers_would_be_unsafe(machine, job, quirk, indices):
    machine.real_bindings("3x24GiB", **{quirk: 1})
    me = job()
    assert me("indices(select('all', order='first')), seen()") == [indices, indices]
    assert me("os.environ['CUDA_VISIBLE_DEVICES']").startswith("GPU-")


def test_in_exclusive_mode_an_occupied_gpu_is_not_shared(machine, job):
    machine.real_bindings(exclusive=True)
    machine.neighbour(0)
    me = job()
    assert "exclusive compute mode" in me.error("select(free='1GiB')")
    assert "exclusive compute mode" in me.error("hold('1GiB')")


def test_with_host_pids_idle_workers_are_told_from_other_jobs(machine, job):
    machine.real_bindings(host_pids=True)
    claim = f"claim = sharing.claim([uuid()], group={os.getpid()}"
    idle, me = job(), job()
    for worker in (idle, me):
        worker(f"{claim}); allocate(0); claim.release()")
    assert sharing.leases() == []
    me(f"{claim}, whole=True)")
    less_than_a_page = -UNLISTED % (2 * MIB)
    assert me("(held := hold(leave='1GiB')) and gpu().free") == GIB + less_than_a_page
    me("held.release()")
    machine.neighbour(0)
    assert "force" in me.error("hold(leave='1GiB')")


def test_leave_is_refused_on_unified_memory(machine, job):
    machine.real_bindings(no_device_memory=True)
    assert "shares the host's memory" in job().error("hold(leave='1GiB', force=True)")


def test_without_nvml_selecting_fails_and_a_size_can_still_be_held(machine, job):
    machine.real_bindings("2x24GiB", init_error=18)
    me = job()
    assert "NVML error 18" in me.error("select()")
    assert me("sharing.prefer_idle()") is None
    assert me("hold('1GiB').size") == GIB
    assert "cannot be ruled out" in me.error("hold(leave='1GiB')")
    assert me.error("hold('30GiB')").startswith("NoFreeGPU")


def test_a_waiter_gives_up_when_the_gpus_vanish(machine, job, queued):
    machine.real_bindings()
    machine.neighbour(0)
    me = queued(job(), "select(wait='forever')")
    stand_in_driver.switch(dying=True)
    assert "NVML error 15" in me.process.stdout.readline()
    assert sharing.queue() == []


def test_a_hung_driver_holds_up_neither_a_preference_nor_a_claim_nor_the_exit(machine):
    machine.real_bindings("2x24GiB", hanging=True)
    assert machine.value("select_and_hold.py::preference_and_number_of_leases_in_a_claim") == [None, 1]
