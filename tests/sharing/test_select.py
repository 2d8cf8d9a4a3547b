import os

import pytest

import gpuprobe
from gpuprobe import sharing
from machines import GIB


def test_cuda_sees_the_idle_gpu_by_number(machine, job):
    machine.cards("2x24GiB")
    machine.neighbour(0, device=0)
    me = job()
    assert me("indices(select())") == [1]
    assert me("[os.environ[name] for name in ('CUDA_VISIBLE_DEVICES', 'CUDA_DEVICE_ORDER')]") == [
        "1",
        "PCI_BUS_ID",
    ]
    assert me("seen()") == [1]


def test_choosing_starts_no_cuda(job):
    assert job()("rank() and select() and driver.cuda().started()") is False


@pytest.mark.parametrize(("visible", "expected"), [("3,1", [3, 1]), ("2,x,0", [2]), (" 1 ", [1])])
def test_it_stays_inside_the_inherited_gpus(machine, job, monkeypatch, visible, expected):
    machine.cards("4x24GiB")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert job()("select('all') and seen()") == expected


@pytest.mark.parametrize("visible", ["", "-1", "0,0", "7"])
def test_no_visible_gpu_never_means_all(job, monkeypatch, visible):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    me = job()
    assert me.error("select(wait='forever')").startswith(f"Unsatisfiable: CUDA_VISIBLE_DEVICES={visible!r}")
    assert me("rank()") == []


def test_two_jobs_that_each_call_their_gpu_0_get_different_leases(machine, job):
    machine.cards("2x24GiB")
    jobs = [job(env=os.environ | {"CUDA_VISIBLE_DEVICES": number}) for number in "01"]
    assert [each("indices(select())") for each in jobs] == [[0], [1]]


def test_after_cuda_has_started_it_raises_and_changes_nothing(job):
    me = job()
    me("seen()")
    assert me.error("select()").startswith("CudaStarted: CUDA has already started")
    assert me("os.environ.get('CUDA_VISIBLE_DEVICES')") is None
    assert sharing.leases() == []


def test_releasing_in_any_order_puts_the_environment_back(machine, job, monkeypatch):
    machine.cards("3x24GiB")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,1,0")
    me = job()
    me("before = dict(os.environ); outer = select(2); inner = select(order='last'); outer.release()")
    assert me("os.environ['CUDA_VISIBLE_DEVICES']") == "1"
    me("inner.release(); inner.release()")
    assert me("dict(os.environ) == before")
    assert sharing.leases() == []


def test_orders_filters_and_counts(machine, job):
    machine.cards("4x24GiB")
    for device, size, duty in ((0, "8GiB", 0), (1, "1GiB", 1), (3, "12GiB", 0)):
        machine.neighbour(size, device, duty)
    me = job()
    me("while gpu(1).load < 50: time.sleep(0.05)")

    def ranked(arguments):
        return me(f"[device.index for device, score in rank({arguments})]")

    assert ranked("") == [2]
    assert ranked("'1GiB'") == [2, 0, 3, 1]
    assert ranked("'1GiB', load_weight=0") == ranked("'1GiB', order='memory'") == [2, 1, 0, 3]
    assert ranked("'1GiB', order='load'") == [0, 2, 3, 1]
    assert ranked("'1GiB', order='first'") == [0, 1, 2, 3]
    assert ranked("'1GiB', order=' Last'") == [3, 2, 1, 0]
    assert ranked("'16GiB', order='first'") == [1, 2]
    assert ranked("0, max_load=5") == ranked("0, max_power=60") == [2, 0, 3]
    assert ranked("0, max_memory=40, order='first'") == [0, 1, 2]
    assert ranked("0, exclude=[1, uuid(2)[:12].upper()]") == ranked("0, exclude='1, 2'") == [0, 3]
    assert ranked("0, exclude=0") == [2, 3, 1]
    assert me("len({rank(0, order='random')[0][0].index for _ in range(40)})") > 1
    assert me("rank()[0][1]") == 1.0
    assert sharing.leases() == []
    assert me("indices(select(3, '16GiB', min_count=2))") == [2, 1]


def test_shared_leases_count_until_they_are_spent(machine, job, queued):
    machine.cards("1x80GiB")
    first, second, third = job(), job(), job()
    first("select(free='30GiB')")
    first("block = allocate('29GiB')")
    second("select(free='30GiB')")
    assert f"(pid {second.pid}) for 30.00 GiB" in third.error("select(free='30GiB')")
    assert "is leased by" in third.error("select()")
    queued(third, "indices(select(free='30GiB', wait=60))")
    second.kill()
    assert third.result() == [0]


def test_a_time_out_says_for_each_gpu_why_not(machine, job):
    machine.cards("3x24GiB")
    neighbour, holder = machine.neighbour("2GiB", device=0), job()
    holder("select()")
    message = job().error("select(wait='100ms', exclude=2)")
    assert message.startswith("NoFreeGPU: could not get 1 idle simulated GPU within 100 ms")
    assert f"(pid {neighbour.pid}) with 2.50 GiB; GPU 1 is leased by" in message
    assert f"(pid {holder.pid}); GPU 2 is excluded" in message
    assert sharing.queue() == []


@pytest.mark.parametrize("arguments", [{"count": 2}, {"free": 25 * GIB}, {"exclude": [0]}])
def test_an_impossible_request_fails_at_once(machine, arguments):
    with pytest.raises(sharing.Unsatisfiable, match="never"):
        gpuprobe.select(wait="forever", **arguments)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"count": 0}, "count"),
        ({"count": True}, "count"),
        ({"count": 1.5}, "count"),
        ({"min_count": 2}, "min_count"),
        ({"free": "10"}, "no unit"),
        ({"wait": "soon"}, "duration"),
        ({"max_load": 150}, "max_load"),
        ({"max_power": float("nan")}, "max_power"),
        ({"exclude": [4]}, "'4' does not name one GPU"),
        ({"order": "fastest"}, "not an order"),
        ({"memory_weight": 0, "load_weight": 0}, "both 0"),
    ],
)
def test_bad_arguments_are_named(machine, arguments, cause):
    with pytest.raises(gpuprobe.InvalidValue, match=cause):
        gpuprobe.select(**arguments)


def test_a_busy_first_gpu_is_passed_over_and_none_is_hidden(machine, job):
    machine.cards("3x24GiB")
    machine.neighbour("1GiB", device=0)
    first, second, third = job(), job(), job()
    first("choice = sharing.prefer_idle()")
    assert first("choice.passed_over").startswith("GPU 0 is in use by")
    assert first("indices(choice.lease), seen()") == [[1], [1, 0, 2]]
    assert second("indices(sharing.prefer_idle().lease), seen()") == [[2], [2, 0, 1]]
    assert third("indices(sharing.prefer_idle().lease), seen()") == [[], [0, 1, 2]]


def test_an_idle_first_gpu_is_leased_and_the_environment_left_alone(machine, job):
    machine.cards("24GiB,80GiB")
    me = job()
    assert me("indices(sharing.prefer_idle().lease), os.environ.get('CUDA_VISIBLE_DEVICES')") == [[0], None]
    assert me("sharing.prefer_idle()") is None


def test_a_preference_yields_to_the_users_own_choice(machine, monkeypatch):
    machine.cards("2x24GiB")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    assert sharing.prefer_idle() is None
