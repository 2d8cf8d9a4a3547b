"""`gpuprobe.devices`, through pynvml and libcuda."""

import pytest

from machines import GIB
from stand_in_driver import CONTEXT, UNLISTED

LIST = "show(gpuprobe.devices())"
FAILURE = """
    try:
        gpuprobe.devices(timeout=1)
    except gpuprobe.DriverError as error:
        show(str(error))
"""


def test_an_idle_card_uses_nothing_whatever_the_driver_reserves(machine):
    machine.real_bindings()
    (card,) = machine.value(LIST)
    assert (card["used"], card["free"], card["load"], card["processes"]) == (0, 24 * GIB, 0, [])
    assert not card["simulated"]


@pytest.mark.parametrize("quirk", ["no_v3", "bad_name", "no_power", "no_device_memory", "exclusive"])
def test_a_missing_reading_costs_no_other(machine, quirk):
    machine.real_bindings(**{quirk: True})
    neighbour = machine.neighbour("1GiB")
    (card,) = machine.value(LIST)
    assert card["processes"] == [{"pid": neighbour.pid, "memory": GIB + CONTEXT, "compute": True}]
    assert card["used"] == (None if quirk == "no_device_memory" else GIB + CONTEXT + UNLISTED)
    assert (card["power"] is None) == (quirk == "no_power")
    assert card["compute_mode"] == ("exclusive" if quirk == "exclusive" else "shared")


@pytest.mark.parametrize("quirk", ["failing_list", "scrambled_rows"])
def test_a_list_that_cannot_be_trusted_is_unknown_and_not_empty(machine, quirk):
    machine.real_bindings(**{quirk: True})
    machine.neighbour("1GiB")
    machine.neighbour("1GiB")
    assert machine.value(LIST)[0]["processes"] is None


def test_a_hidden_neighbour_shows_as_unexplained_memory(machine):
    machine.real_bindings(hidden_neighbours=True)
    machine.neighbour("1GiB")
    assert machine.value("show(gpuprobe.devices()[0].unexplained)") == GIB + CONTEXT + UNLISTED


def test_a_lost_card_is_left_out_and_shows_its_error_among_all(machine):
    machine.real_bindings("4x24GiB", lost=1)
    usable, every = machine.value("show([gpuprobe.devices(), gpuprobe.devices(all=True)])")
    assert [card["index"] for card in usable] == [0, 2, 3]
    assert "GPU is lost" in every[1]["error"]


def test_mig_slices_are_the_devices_and_have_no_load(machine):
    machine.real_bindings(mig=0)
    slices = machine.value(LIST)
    assert [(card["uuid"][:4], card["free"], card["load"]) for card in slices] == [
        ("MIG-", 12 * GIB, None)
    ] * 2


@pytest.mark.parametrize(("order", "index"), [("FASTEST_FIRST", 1), ("PCI_BUS_ID", 0)])
def test_an_integer_means_the_card_that_cuda_gives_it(machine, monkeypatch, order, index):
    machine.real_bindings("24GiB,80GiB")
    monkeypatch.setenv("CUDA_DEVICE_ORDER", order)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    (card,), started = machine.value("show([gpuprobe.devices(), gpuprobe.driver.cuda().started()])")
    assert (card["index"], started) == (index, False)


@pytest.mark.parametrize(
    ("quirks", "advice"),
    [
        ({"init_error": 9}, "load the NVIDIA kernel module"),
        ({"init_error": 18}, "reboot"),
        ({"hanging": True}, "did not answer in 1 s"),
    ],
)
def test_a_broken_driver_gives_its_cause(machine, quirks, advice):
    machine.real_bindings(**quirks)
    assert advice in machine.value(FAILURE)


def test_a_forked_child_can_list_too(machine):
    machine.real_bindings()
    assert (
        machine.value("""
        gpuprobe.devices()
        if not os.fork():
            show(len(gpuprobe.devices()))
            os._exit(0)
        os.wait()
    """)
        == 1
    )


def test_simulated_cards_say_so(machine):
    machine.cards("24GiB, 2x80G")
    assert [(card["total"] // GIB, card["simulated"]) for card in machine.value(LIST)] == [
        (24, True),
        (80, True),
        (80, True),
    ]


@pytest.mark.parametrize("cards", ["yes", "0x24GiB", "2x24"])
def test_a_bad_simulator_setting_is_refused(machine, cards):
    machine.cards(cards)
    assert "GPUPROBE_SIMULATE" in machine.value(FAILURE.replace("DriverError", "InvalidValue"))
