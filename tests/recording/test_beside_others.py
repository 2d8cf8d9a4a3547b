"""Recording beside other recorders, compilers and drivers that half work."""

import os
from importlib.util import find_spec

import pytest

import gpuprobe
from machines import GIB, MIB


def test_a_live_recording_is_not_replaced_but_a_finished_one_is(machine):
    first = machine.start("""
        with gpuprobe.record("run.jsonl") as recorder, gpuprobe.stage("first"):
            show("recording")
            input()
        show(list(recorder.recording.stages))
        for _ in range(20):
            gpuprobe.record("run.jsonl").start().stop()
    """)
    first.stdout.readline()
    with pytest.raises(gpuprobe.RecordingError, match="being recorded to already"):
        gpuprobe.record(machine.folder / "run.jsonl").start()
    assert first.communicate("\n")[0] == '["first"]\n'
    assert first.returncode == 0


def test_a_pipe_that_nobody_reads_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(gpuprobe.RecordingError, match="cannot write"):
        gpuprobe.record(tmp_path / "pipe").start()


def test_the_stage_in_which_a_child_is_killed_is_rebuilt(machine):
    (machine.folder / "child.py").write_text("""
import os, time, gpuprobe
gpuprobe.testing.allocate(0)
with gpuprobe.stage("train"):
    block = gpuprobe.testing.allocate("8GiB")
    time.sleep(1)
    os.kill(os.getpid(), 9)
""")
    added, exact, sources = machine.value("""
        with gpuprobe.record() as recorder:
            subprocess.run([sys.executable, "child.py"], env=os.environ | recorder.child_environment())
        train = recorder.recording.stages["train"]
        samples = [event for event in recorder.recording.events() if hasattr(event, "processes")]
        show([train.added, train.exact, len({sample.source for sample in samples})])
    """)
    assert (added, exact, sources) == (8 * GIB, False, 1)


def test_a_block_that_passes_for_context_is_not_exact(machine):
    assert not machine.value("""
        from gpuprobe import driver

        cuda = driver.cuda()
        cuda.retain(0)
        cuda.allocate(0, 900 * 2**20)
        with gpuprobe.measure() as usage:
            pass
        show(usage.exact)
    """)


def test_a_failing_load_call_costs_only_the_load(machine):
    machine.real_bindings(failing_load=True)
    assert machine.value("""
        with gpuprobe.select(), gpuprobe.measure() as usage:
            block = gpuprobe.testing.allocate("100MiB")
        show([usage.added, usage.load, gpuprobe.devices()[0].error])
    """) == [100 * MIB, None, None]


def test_a_stage_stays_out_of_a_compiled_graph(machine):
    if not find_spec("torch"):
        pytest.skip("needs torch.compile")
    assert machine.value("""
        import torch

        @torch.compile(backend="eager", fullgraph=True)
        def step(x):
            with gpuprobe.stage("inside"):
                return x + 1

        with gpuprobe.record() as recorder, gpuprobe.stage("outside"):
            result = step(torch.ones(1)).item()
        show([result, list(recorder.recording.stages)])
    """) == [2, ["outside"]]


def test_the_simulator_leaves_no_file(machine):
    path = machine.value("""
        with gpuprobe.measure():
            files = map(os.path.realpath, os.scandir("/proc/self/fd"))
            show(next(path for path in files if "gpuprobe-simulated" in path))
    """)
    assert path.startswith("/dev/shm/")
    assert not os.path.exists(path)
