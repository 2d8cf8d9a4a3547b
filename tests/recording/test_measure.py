import json
import re

import pytest

import stand_in_driver
from machines import GIB, MIB

CONTEXT = 512 * MIB


@pytest.mark.parametrize("bindings", ["simulated", "real"])
def test_the_four_figures(machine, bindings):
    if bindings == "real":
        machine.real_bindings()
    first, second, third, idle = machine.value("""
        with gpuprobe.measure() as first:
            spike("200MiB")
        with gpuprobe.measure() as second:
            kept = allocate("100MiB")
            spike("1GiB")
        with gpuprobe.measure() as third:
            del kept
        with gpuprobe.measure() as idle:
            pass
        show([first, second, third, idle])
    """)

    def four(usage):
        return [usage[name] // MIB for name in ("peak", "added", "kept", "footprint")]

    context = (stand_in_driver.CONTEXT if bindings == "real" else CONTEXT) // MIB
    assert four(first) == [200, 200, 0, 200 + context]
    assert four(second) == [1124, 1124, 100, 1124 + context]
    assert four(third) == [100, 0, -100, 100 + context]
    assert four(idle) == [0, 0, 0, context]
    assert [usage["exact"] for usage in (first, second, idle)] == [False, False, True]
    assert (first["new_context"], second["new_context"]) == (False, False)  # `allocate` shows it bare
    assert 0 < second["mean"] <= second["added"]
    assert (second["attribution"], second["simulated"]) == ("pid", bindings == "simulated")


def test_a_block_is_seen_while_the_gil_is_held(machine):
    assert (
        machine.value("""
        import ctypes
        with gpuprobe.measure() as usage, allocate("300MiB"):
            ctypes.PyDLL(None).usleep(300_000)
        show(usage.added)
    """)
        == 300 * MIB
    )


def test_a_neighbour_that_comes_and_goes_moves_none_of_our_figures(machine):
    job = machine.start("""
        with gpuprobe.measure() as usage:
            kept = allocate("100MiB")
            pause()
            usage.others
            pause()
        show(usage)
    """)
    job.stdout.readline()
    neighbour = machine.neighbour("8GiB")
    print(file=job.stdin, flush=True)
    job.stdout.readline()
    neighbour.kill()
    neighbour.wait()
    usage = json.loads(job.communicate("\n")[0])
    assert (usage["added"], usage["kept"], usage["footprint"]) == (100 * MIB, 100 * MIB, 100 * MIB + CONTEXT)
    assert (usage["others"], usage["shared"]) == (8 * GIB + CONTEXT, True)


def test_load_is_the_share_of_time_at_work_and_unknown_for_a_short_span(machine):
    half, short = machine.value("""
        with gpuprobe.measure() as half:
            busy(2, duty=0.5)
        with gpuprobe.measure() as short:
            busy(0.02)
        show([half, short])
    """)
    assert half["load"] == pytest.approx(50, abs=20)
    assert half["energy"] > 50 * half["duration"]
    assert not half["shared"]
    assert short["load"] is None or short["duration"] > 0.4
    assert short["load"] is not None or "too short" in short["load_reason"]


def test_a_busy_neighbours_load_is_never_ours(machine):
    machine.neighbour("1GiB", duty=1)
    no_context, idle = machine.value("""
        with gpuprobe.measure() as no_context:
            time.sleep(1)
        allocate(0)
        with gpuprobe.measure() as idle:
            time.sleep(1)
        show([no_context, idle])
    """)
    assert (no_context["load"], no_context["shared"]) == (0, True)
    assert idle["load"] is None


def test_figures_can_be_read_while_the_span_runs_and_outlive_it(machine):
    assert machine.value("""
        import copy, pickle
        with gpuprobe.measure() as usage:
            first = allocate("10MiB")
            so_far = usage.added
            second = allocate("20MiB")
        third = allocate("1GiB")
        copies = pickle.loads(pickle.dumps(usage)), copy.deepcopy(usage)
        assert isinstance(usage, gpuprobe.Usage) and "added ~30 MiB" in repr(usage)
        show([so_far // MIB, usage.added // MIB, *(each.added // MIB for each in copies)])
    """) == [10, 30, 30, 30]


def test_the_decorator_prints_a_line_for_the_whole_run_of_each_kind_of_function(machine):
    result = machine.run("""
        import asyncio
        kept = []
        @gpuprobe.measure
        def plain():
            kept.append(allocate("2MiB"))
            return "result"
        @gpuprobe.measure("named")
        def generator():
            yield
            kept.append(allocate("4MiB"))
        @gpuprobe.measure
        async def stream():
            yield
            kept.append(allocate("6MiB"))
        @gpuprobe.measure
        async def coroutine():
            [_ async for _ in stream()]
            kept.append(allocate("2MiB"))
            raise KeyError
        print(plain(), list(generator()))
        try:
            asyncio.run(coroutine())
        except KeyError:
            print("raised")
    """)
    assert result.stdout == "result [None]\nraised\n"
    lines = re.findall(
        r"gpuprobe: (\w+): .* added ~(\d+) MiB, mean .* of the card, load .*simulated", result.stderr
    )
    assert lines == [("plain", "2"), ("named", "4"), ("stream", "6"), ("coroutine", "8")]


def test_overlapping_spans_of_tasks_each_have_their_own_time(machine):
    assert machine.value("""
        import asyncio
        kept, added = [], {}
        async def task(name, mib, may_start, started, may_end):
            await may_start.wait()
            with gpuprobe.measure() as usage:
                kept.append(allocate(mib * MIB))
                started.set()
                await may_end.wait()
            added[name] = usage.added // MIB
        async def main():
            go, first_in, second_in, first_out = (asyncio.Event() for _ in range(4))
            second = asyncio.create_task(task("second", 20, first_in, second_in, first_out))
            go.set()
            await task("first", 100, go, first_in, second_in)
            kept.append(allocate("4MiB"))
            first_out.set()
            await second
        asyncio.run(main())
        show(added)
    """) == {"first": 120, "second": 24}


def test_threads_may_measure_and_name_stages_all_at_once(machine):
    least, most, stages = machine.value("""
        from concurrent.futures import ThreadPoolExecutor
        allocate(0)
        def work(number):
            with gpuprobe.stage(f"stage {number % 4}"), allocate("10MiB"), gpuprobe.measure() as usage:
                pass
            return usage.peak // MIB
        with gpuprobe.record() as recorder, ThreadPoolExecutor(4) as pool:
            peaks = list(pool.map(work, range(200)))
        show([min(peaks), max(peaks), sum(span.kind == "stage" for span in recorder.recording.spans)])
    """)
    assert 10 <= least <= most <= 40
    assert stages == 200


def test_holds_are_footprint_only_whenever_they_were_taken(machine):
    before, during = machine.value("""
        allocate(0)
        with gpuprobe.measure():
            time.sleep(0.4)
        time.sleep(0.05)
        hold = gpuprobe.hold("100MiB")
        with gpuprobe.measure() as before:
            pass
        with gpuprobe.measure() as during:
            with gpuprobe.hold("8GiB") as large, large.lend():
                kept = allocate("30MiB")
            hold.release()
        show([before, during])
    """)
    assert (before["peak"], before["footprint"]) == (0, 100 * MIB + CONTEXT)
    assert (during["added"], during["kept"]) == (30 * MIB, 30 * MIB)
    assert during["footprint"] > 8 * GIB


def test_only_visible_cards_are_measured(machine, monkeypatch):
    machine.cards("4x24GiB")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,1")
    assert machine.value("""
        with gpuprobe.measure() as usage:
            kept = allocate("10MiB")
        indices = {card.uuid: card.index for card in gpuprobe.devices()}
        show({indices[uuid]: card.added // MIB for uuid, card in usage.devices.items()})
    """) == {"3": 10, "1": 0}
