import json
import signal

from gpuprobe import sharing
from machines import wait_until


def test_jobs_that_start_together_all_finish_and_never_share(machine):
    machine.cards("4x24GiB")
    counts = [1] * 28 + [3, 3, 2, 4]
    assert machine.value("crowd.py::statuses", counts) == [0] * 32
    assert list((machine.folder / "leases").iterdir()) == []


def test_racers_that_do_not_wait_fill_every_gpu(machine, job):
    machine.cards("4x24GiB")
    jobs = [job() for _ in range(6)]
    for each in jobs:
        each("rank()")
    for each in jobs:
        each.send("indices(select())")
    replies = [json.loads(each.process.stdout.readline()) for each in jobs]
    assert sorted(reply["value"] for reply in replies if "value" in reply) == [[0], [1], [2], [3]]


def test_waiters_are_served_in_order_of_arrival(job, queued):
    holder = job()
    holder("lease = select()")
    waiters = [queued(job(), "lease = select(wait=60)") for _ in range(3)]
    assert [entry.pid for entry in sharing.queue()] == [waiter.pid for waiter in waiters]
    for waiter in waiters:
        holder("lease.release()")
        wait_until(lambda: [lease.pid for lease in sharing.leases()] == [waiter.pid])  # noqa: B023
        waiter.result()
        holder = waiter


def test_a_large_job_reserves_gpus_unless_it_is_stopped(machine, job, queued):
    machine.cards("2x24GiB")
    holder, small = job(), job()
    holder("lease = select()")
    large = queued(job(), "indices(select(2, wait=60))")
    assert "GPU 1 is reserved for" in small.error("select()")
    large.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: sharing.queue()[0].stopped)
    small("select().release()")
    large.process.send_signal(signal.SIGCONT)
    holder("lease.release()")
    assert large.result() == [0, 1]


def test_a_waiter_keeps_its_gpus_while_a_finished_job_leaves(machine, job, queued):
    machine.cards("2x24GiB")
    holder, small = job(), job()
    holder("lease = select(); block = allocate('1GiB')")
    small("rank()")
    large = queued(job(), "indices(select(2, wait=60))")
    holder("lease.release(); time.sleep(0.3)")
    assert "GPU 1 is reserved for" in small.error("select()")
    holder.kill()
    assert large.result() == [0, 1]


def test_a_waiter_behind_an_unleased_process_reserves_nothing(machine, job, queued):
    machine.cards("2x24GiB")
    neighbour = machine.neighbour("1GiB", device=0)
    large = queued(job(), "indices(select(2, wait=60))")
    small = job()
    assert small("indices(lease := select())") == [1]
    small("lease.release()")
    neighbour.kill()
    assert large.result() == [0, 1]
