"""Decisions on made-up snapshots: what odd drivers report, and what must hold for any snapshot."""

import dataclasses
import random

import pytest
from msgspec.structs import replace

from gpuprobe.driver import Device, Process
from gpuprobe.sharing.entries import Entry
from gpuprobe.sharing.filters import ORDERS, Filters
from gpuprobe.sharing.obstacles import Reservation, why_contended
from gpuprobe.sharing.placement import Outlook, decide, judge
from gpuprobe.sharing.views import Occupant, View, account_for
from machines import GIB, MIB

IDLE = Filters(idle=True)
WHOLE = Entry("select", (), ("me", "shell"), since=100, whole=True)


def share(gib):
    return replace(WHOLE, whole=False, size=gib * GIB)


def view(*occupants, hidden=0, leases=(), index=0, **readings):
    used = hidden + sum(occupant.memory or 0 for occupant in occupants)
    processes = tuple(Process(each.pid, each.memory, each.compute) for each in occupants)
    usual = {"used": used, "free": 80 * GIB - used, "load": 0, "power": 70.0, "processes": processes}
    return View(Device(index, f"GPU-{index}", "H100", 80 * GIB, **usual | readings), occupants, tuple(leases))


def lease(owner, *ancestors, index=0, since=1.0, **fields):
    uuid = f"GPU-{index}"
    return Entry("select", (uuid,), (owner, *ancestors), since=since, base={uuid: 0}, **fields)


@pytest.mark.parametrize(
    ("gpu", "idle"),
    [
        pytest.param(view(load=100), True, id="stale load on an empty GPU"),
        pytest.param(view(hidden=9 * MIB), True, id="the driver's own few MiB"),
        pytest.param(view(Occupant(7, 400 * MIB, compute=False), load=8), True, id="a desktop"),
        pytest.param(view(Occupant(7, 6 * GIB, compute=False)), False, id="a game"),
        pytest.param(view(Occupant(7, 500 * MIB, ("notebook",))), False, id="an idle notebook"),
        pytest.param(view(Occupant(7, 500 * MIB, ("child", "me"))), True, id="a child's context"),
        pytest.param(view(Occupant(7, 9 * GIB, ("child", "me"))), False, id="a child at work"),
        pytest.param(view(Occupant(1000007, 500 * MIB)), False, id="a host PID"),
        pytest.param(view(Occupant(7, None, ("other",))), False, id="no per-process memory"),
        pytest.param(view(hidden=520 * MIB), False, id="a hidden neighbour"),
        pytest.param(view(hidden=520 * MIB, processes=None), False, id="no list, memory in use"),
        pytest.param(view(processes=None), True, id="no list, no memory in use"),
        pytest.param(view(used=None, free=None), True, id="no memory figure, no process"),
        pytest.param(view(used=None, free=None, processes=None), False, id="nothing known"),
        pytest.param(view(load=None, power=None), True, id="a MIG slice"),
        pytest.param(view(error="fell off the bus"), False, id="lost"),
        pytest.param(view(compute_mode="prohibited"), False, id="prohibited"),
    ],
)
def test_what_is_idle(gpu, idle):
    assert (judge(WHOLE, IDLE, gpu).outlook is Outlook.NOW) == idle


@pytest.mark.parametrize(
    ("want", "filters", "gpu"),
    [
        (WHOLE, Filters(max_power=100), view(power=None)),
        (WHOLE, Filters(max_load=50), view(load=None)),
        (share(1), Filters(), view(used=None, free=None)),
    ],
)
def test_a_missing_reading_passes_no_filter_unless_allowed(want, filters, gpu):
    assert judge(want, filters, gpu).outlook is Outlook.NEVER
    assert judge(want, dataclasses.replace(filters, allow_unknown=True), gpu).outlook is Outlook.NOW


def test_exclusive_mode_admits_one_process():
    def fits(*occupants, **rest):
        return not judge(share(1), Filters(), view(*occupants, compute_mode="exclusive", **rest)).reason

    assert fits()
    assert fits(Occupant(7, GIB, ("me", "shell")))
    assert not fits(Occupant(7, GIB, ("other",)))
    assert not fits(hidden=GIB)
    assert not fits(leases=[lease("other", size=GIB)])


def test_memory_of_no_process_is_not_free():
    assert view(hidden=75 * GIB).room(share(10)) == 5 * GIB


def test_a_lease_whose_spending_cannot_be_seen_counts_in_full():
    gpu = view(Occupant(1000007, 30 * GIB), leases=[lease("other", size=30 * GIB)])
    assert gpu.room(share(30)) == 20 * GIB
    assert judge(share(70), Filters(), gpu).outlook is Outlook.AFTER_LEASES
    assert judge(WHOLE, IDLE, gpu).outlook is Outlook.AFTER_LEASES


def test_host_pids_are_accounted_for_only_if_their_number_is_right():
    rows = [Occupant(1000007, GIB), Occupant(1000008, GIB)]
    workers = [("me", "pytest", "shell"), ("sibling", "pytest", "shell")]
    alone = replace(WHOLE, lineage=workers[0], group="pytest", alone=True)

    def strangers(rows, present):
        return len(view(*account_for(rows, present)).strangers(alone))

    assert strangers(rows[:1], workers[:1]) == strangers(rows, workers) == 0
    assert strangers(rows, workers[:1]) == strangers(rows, [workers[0], ("other", "shell")]) == 2


def test_inner_leases_draw_on_the_outer_ones_bytes():
    outer = lease("run", size=30 * GIB)
    inner = [lease(name, "run", since=2.0, size=20 * GIB) for name in ("first", "second")]
    assert view(leases=[outer, inner[0]]).room(share(1)) == 50 * GIB
    assert view(leases=[outer, *inner]).room(share(1)) == 40 * GIB


def waiter(gib, *lineage):
    return replace(share(gib), lineage=lineage or ("waiter",), since=50, waiting=True)


@pytest.mark.parametrize(
    ("reserved", "leases", "may_pass"),
    [
        pytest.param([Reservation(waiter(70), True)], [], True, id="room for both now"),
        pytest.param([Reservation(waiter(71), True)], [], False, id="room for one now"),
        pytest.param([Reservation(waiter(40), True)] * 2, [], False, id="due waiters add up"),
        pytest.param([Reservation(waiter(70), False)], [lease("a", size=20 * GIB)], True, id="room later"),
        pytest.param(
            [Reservation(waiter(70), False)],
            [lease("a", size=20 * GIB), lease("b", since=60, size=GIB)],
            False,
            id="those who have passed count",
        ),
        pytest.param([Reservation(waiter(80, "shell"), True)], [], True, id="an ancestor waits"),
        pytest.param(
            [Reservation(waiter(80), False)],
            [lease("shell", size=GIB)],
            True,
            id="it waits for the outer lease",
        ),
    ],
)
def test_when_10_gib_may_pass_a_waiter(reserved, leases, may_pass):
    assert (why_contended(share(10), view(leases=leases), reserved) == "") == may_pass


@pytest.mark.parametrize("seed", range(20))
def test_any_stream_of_jobs_is_served_without_overbooking_or_starving(seed):
    """Jobs come and go at random, and look at the ledger in any order."""
    chance = random.Random(seed)
    uuids = tuple(f"GPU-{index}" for index in range(chance.randint(1, 4)))
    running, waiting, passed = [], [], {}

    def views():
        return [
            view(index=index, leases=[each for each in running if uuid in each.cards])
            for index, uuid in enumerate(uuids)
        ]

    for step in range(150):
        if len(waiting) < 5:
            size = chance.choice([None, GIB * chance.randint(1, 80), GIB * chance.randint(1, 20)])
            count = chance.choice([1, 1, chance.randint(1, len(uuids))])
            want = Entry("select", uuids, (f"job{step}",), since=step, count=count, size=size, whole=not size)
            waiting.append(replace(want, waiting=True))
        for want in chance.sample(waiting, len(waiting)):
            ready = decide(want, Filters(order=chance.choice(ORDERS[:3])), views(), waiting).ready
            if len(ready) >= want.count:
                waiting.remove(want)
                running.append(
                    replace(want, waiting=False, cards=tuple(each.uuid for each in ready[: want.count]))
                )
        for gpu in views():
            assert sum(each.size or 80 * GIB for each in gpu.leases) <= 80 * GIB
        assert running or not waiting, "a deadlock"
        if waiting:  # the first in line waits for no more than the jobs that could fill the GPUs
            passed[waiting[0].owner] = passed.get(waiting[0].owner, 0) + 1
            assert passed[waiting[0].owner] <= 25
        running[:1] = []
