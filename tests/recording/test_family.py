"""Which processes are ours."""

import json

import pytest

from machines import GIB, MIB

CONTEXT = 512 * MIB


def test_a_child_counts_whole(machine):
    usage = machine.value("""
        with gpuprobe.measure() as usage:
            child("1GiB", wait="time.sleep(0.3)").wait()
        show(usage)
    """)
    assert (usage["added"], usage["kept"], usage["others"]) == (GIB + CONTEXT, 0, 0)
    assert usage["added_parts"] == [0, 0, GIB + CONTEXT]


@pytest.mark.parametrize("how", ["executed", "forked"])
def test_an_orphan_is_still_ours(machine, how):
    assert machine.value(f"""
        go, allowed = os.pipe()
        done, finished = os.pipe()
        code = (
            f"import os, gpuprobe; os.read({{go}}, 1); block = gpuprobe.testing.allocate('1GiB');"
            f"os.write({{finished}}, b'.'); os.read({{go}}, 1); os._exit(0)"
        )
        os.set_inheritable(go, True), os.set_inheritable(finished, True)
        with gpuprobe.measure() as usage:
            if not (middle := os.fork()):
                os.close(allowed), os.setsid()
                if os.fork():
                    os._exit(0)
                exec(code) if {how == "forked"} else os.execv(sys.executable, [sys.executable, "-c", code])
            os.waitpid(middle, 0)
            os.write(allowed, b".")
            os.read(done, 1)
        show([usage.kept, usage.others])
    """) == [GIB + CONTEXT, 0]


def test_a_forked_child_measures_itself_and_leaves_the_parents_recorders_alone(machine):
    job = machine.neighbour("2GiB")
    lines = machine.run(f"""
        with gpuprobe.record("own.jsonl") as own, gpuprobe.record(pid={job.pid}) as other:
            if not (pid := os.fork()):
                with gpuprobe.measure() as usage, gpuprobe.stage("in the child"):
                    spike("100MiB")
                show(usage.added)
                sys.exit()
            os.waitpid(pid, 0)
            with gpuprobe.stage("after"):
                pass
        usages = own.recording.usage, other.recording.usage
        show([list(own.recording.stages), *([usage.peak, usage.reason] for usage in usages)])
    """).stdout.splitlines()
    assert list(map(json.loads, lines)) == [
        100 * MIB,
        [["after"], [100 * MIB + CONTEXT, None], [2 * GIB + CONTEXT, None]],
    ]


def test_peers_are_left_out_only_while_their_recorder_runs(machine):
    assert machine.value("""
        rank, worker = child("1GiB"), child("2GiB")
        with gpuprobe.measure() as before:
            pass
        with gpuprobe.Recorder(peers=[rank.pid]) as recorder:
            pass
        with gpuprobe.measure() as after:
            pass
        usage = recorder.recording.usage
        show([size // MIB for size in (before.peak, usage.peak, usage.others, after.peak)])
    """) == [4096, 2560, 1536, 4096]


def test_another_process_can_be_recorded(machine):
    job, _ = machine.neighbour("2GiB"), machine.neighbour("1GiB")
    usage, left = machine.value(f"""
        with gpuprobe.record(pid={job.pid}) as recorder:
            mine = allocate("4GiB")
        show([recorder.recording.usage, len(samplers())])
    """)
    assert (usage["peak"], usage["others"], left) == (2 * GIB + CONTEXT, 5 * GIB + 2 * CONTEXT, 0)


def test_a_childs_stages_go_into_the_recording_that_its_environment_names(machine):
    assert machine.value("""
        code = "import gpuprobe\\nwith gpuprobe.stage('inside'): block = gpuprobe.testing.allocate('10MiB')"
        with gpuprobe.record() as recorder:
            subprocess.run([sys.executable, "-c", code], env=os.environ | recorder.child_environment())
        show({name: usage.added for name, usage in recorder.recording.stages.items()})
    """) == {"inside": 10 * MIB}


def test_a_stale_inherited_address_harms_no_file(machine, monkeypatch):
    other = machine.folder / "results.csv"
    other.write_text("loss\n")
    monkeypatch.setenv("GPUPROBE_RECORDING", str(other))
    machine.run("with gpuprobe.stage('train'): pass")
    assert other.read_text() == "loss\n"
