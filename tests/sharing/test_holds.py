import pytest

import gpuprobe
from gpuprobe import sharing
from machines import GIB, MIB, wait_until

CONTEXT = 512 * MIB


def test_a_hold_shows_on_its_gpu_and_leaves_nothing(machine, job):
    machine.cards("2x24GiB")
    me = job()
    for device in ("1", "'cuda:1'", "uuid(1)"):
        me(f"held = hold('8 gib', device={device})")
        assert me("held.size, held.device.index, gpu(0).used, gpu(1).used") == [
            8 * GIB,
            1,
            0,
            8 * GIB + CONTEXT,
        ]
        assert [(lease.kind, lease.held) for lease in sharing.leases()] == [("hold", 8 * GIB)]
        me("held.release(); held.release()")
        assert me("held.size, gpu(1).used") == [0, 0]
        assert sharing.leases() == []


def test_leave_leaves_just_that(job):
    me = job()
    me("hold(leave='1GiB'); allocate('900MiB').free()")
    assert me.error("allocate('1100MiB')").startswith("OutOfMemory")


def test_leave_beside_another_job_needs_force_and_can_gather(machine, job):
    neighbour, me = machine.neighbour("4GiB"), job()
    message = me.error("hold(leave='1GiB')")
    assert f"pid {neighbour.pid}" in message
    assert "force" in message
    assert me("(held := hold(leave='1GiB', force=True)) and gpu().free") == GIB
    neighbour.kill()
    neighbour.wait()
    assert me("held.gather(), gpu().free") == [4 * GIB + CONTEXT, GIB]


def test_it_never_takes_the_bytes_of_another_lease(job):
    other, me = job(), job()
    other("lease = select(free='10GiB')")
    assert "leased by" in me.error("hold('16GiB')")
    assert me("(held := hold(leave='1GiB', force=True)) and gpu().free") == 11 * GIB
    me("held.release()")
    other("lease.release(); select()")
    assert "is leased by" in me.error("hold('1GiB', force=True)")


def test_it_waits_off_the_gpu_for_the_whole_size(machine, job, queued):
    neighbour = machine.neighbour("20GiB")
    me = queued(job(), "hold('8GiB', wait=60).size")
    assert job()("[process.pid for process in gpu().processes]") == [neighbour.pid]
    neighbour.kill()
    assert me.result() == 8 * GIB


def test_with_force_it_gathers_piece_by_piece(machine, job):
    first, second = machine.neighbour("8GiB"), machine.neighbour("8GiB")
    me = job().send("hold('20GiB', wait=60, force=True).size")
    for neighbour, held in ((first, 6.5 * GIB), (second, 15 * GIB)):
        wait_until(lambda: [lease.held for lease in sharing.leases()] == [held])  # noqa: B023
        neighbour.kill()
    assert me.result() == 20 * GIB


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ("'8GiB', wait='200ms', force=True", "NoFreeGPU"),
        ("'3.5GiB'", "NoFreeGPU"),
        ("'25GiB', wait='forever'", "Unsatisfiable"),
        ("'25GiB', wait='forever', force=True", "Unsatisfiable"),
        ("'23.75GiB', wait='forever', force=True", "Unsatisfiable"),
        ("leave='25GiB', wait='forever'", "Unsatisfiable"),
        ("'1GiB', device=1", "InvalidValue"),
    ],
)
def test_a_failure_keeps_nothing(machine, job, arguments, error):
    machine.neighbour("20GiB")
    me = job()
    assert me.error(f"hold({arguments})").startswith(error)
    assert me("gpu().used") == 20 * GIB + CONTEXT
    assert sharing.leases() == sharing.queue() == []


def test_a_size_that_leaves_no_room_for_the_context_can_never_be_held(job):
    assert "counting a CUDA context" in job().error("hold('23.75GiB', wait='forever')")


def test_force_does_not_wait_for_what_its_own_process_has(job):
    me = job()
    me("block = allocate('4GiB')")
    assert "this process's own memory" in me.error("hold('22GiB', wait='forever', force=True)")
    assert sharing.leases() == []


@pytest.mark.parametrize("arguments", [{}, {"size": 1, "leave": 1}, {"size": "8"}, {"size": 1, "load": 101}])
def test_bad_arguments_are_refused(machine, arguments):
    with pytest.raises(gpuprobe.InvalidValue):
        gpuprobe.hold(**arguments)


def test_lent_memory_stays_leased_and_what_is_free_comes_back(job):
    me, other = job(), job()
    me("held = hold('20GiB'); loan = held.lend(); loan.__enter__()")
    assert me("held.size, gpu().used") == [0, CONTEXT]
    assert "leased by" in other.error("select(free='4GiB')")
    me("block = allocate('10GiB')")
    assert other("len(rank('3GiB')), len(rank('4GiB'))") == [1, 0]
    me("loan.__exit__(None, None, None)")
    assert me("held.size, gpu().free") == [13.5 * GIB, 0]


def test_load_keeps_the_gpu_busy_except_while_lent(job):
    me = job()
    me("held = hold('1GiB', load=50)")
    wait_until(lambda: 25 <= me("gpu().load") <= 75)
    me("loan = held.lend(); loan.__enter__()")
    wait_until(lambda: me("gpu().load") == 0)
    me("loan.__exit__(None, None, None)")
    wait_until(lambda: me("gpu().load") >= 25)
    me("held.release()")
    assert me("[thread.name for thread in __import__('threading').enumerate()]") == ["MainThread"]


def test_a_forked_child_leaves_its_parents_hold_alone(job):
    me = job()
    me("held = hold('1GiB')")
    assert me("os.wait()[1] if os.fork() else (held.release(), sys.exit())") == 0
    assert me("gpu().used") == GIB + CONTEXT
