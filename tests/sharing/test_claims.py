import os

from gpuprobe import sharing
from machines import GIB

CLAIM = f"claim = sharing.claim([uuid()], group={os.getpid()}, label='test_a'"


def test_a_claim_works_after_cuda_has_started_and_leaves_the_environment(job):
    me = job()
    me("allocate(0); before = dict(os.environ)")
    assert me("indices(sharing.claim([uuid()], whole=True)), dict(os.environ) == before") == [[0], True]


def test_busy_is_told_from_never_and_names_the_holder(job):
    holder, me = job(), job()
    holder(f"{CLAIM}, size='20GiB')")
    busy = me.error(f"{CLAIM}, size='8GiB')")
    assert busy.startswith("NoFreeGPU")
    assert f"(pid {holder.pid}, test_a) for 20.00 GiB" in busy
    assert me.error(f"{CLAIM}, size='25GiB', wait='forever')").startswith("Unsatisfiable")
    assert me.error("sharing.claim(['GPU-1234'], '1GiB')").startswith("Unsatisfiable")


def test_its_own_cache_counts_as_available(job):
    me = job()
    me("cache = allocate('16GiB')")
    assert me.error(f"{CLAIM}, size='20GiB', wait='forever')").startswith("NoFreeGPU")
    me(f"{CLAIM}, size='20GiB', own={{uuid(): {16 * GIB}}})")
    other = job()
    other(f"{CLAIM}, size='3GiB'); claim.release()")
    assert "has 3.50 GiB to spare" in other.error(f"{CLAIM}, size='4GiB')")


def test_small_claims_pass_a_large_waiter_only_if_they_leave_its_room(job, queued):
    running, small, second_small = job(), job(), job()
    running(f"{CLAIM}, size='10GiB')")
    large = queued(job(), f"{CLAIM}, size='20GiB', wait=60)")
    small(f"{CLAIM}, size='3GiB')")
    assert "reserved for" in second_small.error(f"{CLAIM}, size='3GiB')")
    running("claim.release()")
    large.result()
    assert [lease.pid for lease in sharing.leases()] == [large.pid, small.pid]


def test_a_claim_alone_waits_for_its_group_and_is_not_starved(job, queued):
    running, later = job(), job()
    running(f"allocate(0); {CLAIM})")
    alone = queued(job(), f"{CLAIM}, alone=True, wait=60)")
    assert "reserved for" in later.error(f"{CLAIM})")
    running("claim.release()")
    alone.result()
    assert "is leased by" in later.error(f"{CLAIM})")


def test_idle_workers_are_no_other_jobs_during_a_claim_alone(job):
    idle, me = job(), job()
    idle("allocate(0)")
    assert "force" in me.error("hold(leave='1GiB')")
    me(f"{CLAIM}, whole=True); claim.release(); {CLAIM}, alone=True)")
    assert me("hold(leave='1GiB') and gpu().free") == GIB


def test_claims_and_other_jobs_do_not_wait_for_each_other(job):
    worker, stranger = job(), job()
    worker(f"{CLAIM}, alone=True); claim.release()")
    worker(f"{CLAIM})")
    stranger("select()")
    worker(f"claim.release(); {CLAIM}, alone=True)")
    assert len(sharing.leases()) == 2


def test_workers_inside_a_lease_neither_wait_for_it_nor_over_admit(machine, job):
    with sharing.claim([job()("uuid()")], whole=True):
        first, second = job(), job()
        first(f"{CLAIM}, size='16GiB')")
        assert f"pid {first.pid}" in second.error(f"{CLAIM}, size='16GiB')")
        second(f"{CLAIM}, size='8GiB')")


def test_the_environment_puts_a_workers_own_gpu_first(machine, job):
    machine.cards("3x24GiB")
    values = job()("sharing.environment([uuid(2), uuid(0)])")
    assert job(env=os.environ | values)("seen()") == [2, 0]
