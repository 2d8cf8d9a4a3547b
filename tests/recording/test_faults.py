"""Whatever goes wrong, the job goes on, the figures say what is unknown, and nothing is left behind."""

import json
import os
import signal

import psutil
import pytest

import gpuprobe
from machines import GIB, MIB, wait_until


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("stand_in_driver.switch(init_error=18)", "reboot"),
        ("stand_in_driver.switch(dying=True)", "GPU is lost"),
        ("stand_in_driver.switch(slow=0.03)", "NVIDIA driver"),
        ("os.environ['CUDA_VISIBLE_DEVICES'] = ''", "shows no GPU"),
        ("os.environ['GPUPROBE_SIMULATE'] = 'yes'", "GPUPROBE_SIMULATE"),
        ("sys.frozen = True", "Python interpreter"),
        ("sys.platform = 'darwin'; os.path.exists = lambda path: False", "needs Linux"),
    ],
)
def test_with_no_usable_driver_there_is_one_warning_and_no_figure(machine, monkeypatch, setting, cause):
    machine.real_bindings()
    monkeypatch.setenv("TMPDIR", str(machine.folder))
    result = machine.run(f"""
        import stand_in_driver
        {setting}
        with gpuprobe.record() as recorder:
            for _ in range(3):
                with gpuprobe.measure() as usage, gpuprobe.stage("step"):
                    pass
        show([usage, recorder.recording.usage, recorder.recording.stages["step"]])
    """)
    for usage in json.loads(result.stdout):
        assert (usage["peak"], usage["added"], usage["footprint"], usage["load"]) == (None,) * 4
        assert cause in usage["reason"]
    assert len(result.stderr.splitlines()) == 1
    assert not list(machine.folder.glob("gpuprobe-*"))


@pytest.mark.parametrize("quirk", ["dying", "hanging"])
def test_a_driver_that_fails_mid_run_costs_only_the_later_figures(machine, quirk):
    machine.real_bindings()
    result = machine.run(f"""
        import stand_in_driver
        with gpuprobe.record() as recorder:
            with gpuprobe.stage("before"):
                spike("100MiB")
            stand_in_driver.switch({quirk}=True)
            for _ in range(1000):  # would outlast the test, if each of them waited
                with gpuprobe.measure() as after:
                    pass
        show([recorder.recording.stages["before"], after, recorder.recording.usage, samplers()[0].pid])
    """)
    before, after, whole, sampler = json.loads(result.stdout)
    assert (before["added"], before["reason"], after["added"]) == (100 * MIB, None, None)
    assert (whole["peak"], whole["kept"], whole["exact"]) == (100 * MIB, None, False)
    assert whole["reason"] and after["reason"]
    assert len(result.stderr.splitlines()) == 1
    assert gone(sampler)


@pytest.mark.parametrize("quirk", ["dying", "hanging"])
def test_figures_come_back_with_the_driver(machine, quirk):
    machine.real_bindings()
    assert machine.value(f"""
        import stand_in_driver
        allocate(0)
        with gpuprobe.measure() as during:
            stand_in_driver.switch({quirk}=True)
            kept = allocate("40MiB")
        stand_in_driver.switch({quirk}=False)
        for _ in range(100):
            time.sleep(0.1)
            with gpuprobe.measure() as after, allocate("100MiB"):
                after.peak
            if not after.reason:
                break
        show([during.added, after.start // MIB, after.added // MIB])
    """) == [None, 40, 100]


def test_a_driver_that_was_slow_between_spans_is_asked_again(machine):
    machine.real_bindings()
    assert (
        machine.value("""
        import stand_in_driver
        with gpuprobe.measure():
            pass
        stand_in_driver.switch(slow=0.025)
        time.sleep(1.5)
        stand_in_driver.switch(slow=False)
        for _ in range(100):
            time.sleep(0.1)
            with gpuprobe.measure() as usage:
                pass
            if not usage.reason:
                break
        show(usage.added)
    """)
        == 0
    )


def test_a_span_in_which_the_driver_hung_for_a_while_is_not_exact(machine):
    machine.real_bindings()
    assert machine.value("""
        import stand_in_driver
        allocate(0)
        with gpuprobe.measure() as usage:
            stand_in_driver.switch(hanging=True)
            time.sleep(2.7)
            stand_in_driver.switch(hanging=False)
            time.sleep(0.2)
        show([usage.added, usage.exact])
    """) == [0, False]


def test_a_killed_sampler_is_replaced_and_the_gap_is_marked(machine):
    result = machine.run("""
        with gpuprobe.record("run.jsonl"):
            with gpuprobe.stage("hit"):
                kept = allocate("100MiB")
                samplers()[0].kill()
                while samplers():
                    time.sleep(0.01)
            with gpuprobe.stage("later"):
                spike("300MiB")
    """)
    recording = gpuprobe.read(machine.folder / "run.jsonl")
    assert (recording.stages["hit"].added, recording.stages["later"].added) == (None, 300 * MIB)
    assert (recording.usage.peak, recording.usage.exact) == (400 * MIB, False)
    assert any(row["memory_bytes"] is None for row in recording.timeline())
    assert result.stderr.count("was killed") == len(result.stderr.splitlines()) == 1


def test_a_sampler_that_keeps_being_killed_is_given_up(machine):
    kills, reason = machine.value("""
        kills = 0
        for _ in range(12):
            with gpuprobe.measure() as usage:
                for sampler in samplers():
                    sampler.kill()
                    kills += 1
        show([kills, usage.reason])
    """)
    assert kills == 4
    assert "keeps being killed" in reason


def test_after_sigkill_the_sampler_is_gone_and_the_file_reads_to_the_last_moment(machine):
    machine.real_torch("1x24GiB")
    job = machine.start("torch_jobs.py::show_the_sampler_in_the_second_stage")
    sampler, path = json.loads(job.stdout.readline()), machine.folder / "run.jsonl"
    wait_until(lambda: max(row["memory_bytes"] for row in gpuprobe.read(path).timeline()) > 5 * GIB)
    job.kill()
    wait_until(lambda: gone(sampler))
    recording = gpuprobe.read(path)
    assert (recording.stages["load"].added, recording.stages["train"].added) == (300 * MIB, GIB)
    assert (recording.usage.peak, recording.usage.exact) == (GIB + 100 * MIB, False)
    assert [(span.name, span.finished) for span in recording.spans] == [
        ("load", True),
        ("train", False),
        ("", False),
    ]


def test_a_crash_with_no_main_guard_runs_once_keeps_its_status_and_leaves_nothing(machine, monkeypatch):
    for name in ("TMPDIR", "HOME"):
        monkeypatch.setenv(name, str(machine.folder))
    for shadow in ("select.py", "socket.py"):
        (machine.folder / "work").mkdir(exist_ok=True)
        (machine.folder / "work" / shadow).write_text("print('ran the wrong file')")
    job = machine.start(
        """
        import threading
        environment = dict(os.environ)
        gpuprobe.record().start()
        show([samplers()[0].pid, threading.active_count(), dict(os.environ) == environment])
        sys.exit(7)
        """,
        cwd=machine.folder / "work",
    )
    sampler, threads, same_environment = json.loads(job.communicate()[0])
    assert (job.returncode, threads, same_environment, gone(sampler)) == (7, 1, True, True)
    assert sorted(path.name for path in machine.folder.iterdir()) == ["script_0.py", "work"]


def test_it_needs_neither_a_home_nor_a_working_directory_that_can_be_written(machine, monkeypatch):
    monkeypatch.setenv("HOME", "/proc")
    assert (
        machine.value("""
        os.chdir("/proc")
        with gpuprobe.record() as recorder:
            kept = allocate("10MiB")
        show(recorder.recording.usage.added)
    """)
        == 10 * MIB
    )


def test_a_full_disk_ends_the_recording_but_not_the_measuring(machine):
    result = machine.run("""
        import resource
        allocate(0)
        resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))
        with gpuprobe.record("run.jsonl"):
            for step in range(100):
                with gpuprobe.stage(str(step)), gpuprobe.measure() as usage:
                    kept = None
                    kept = allocate((step + 1) * 2 * MIB)
        show(usage.peak // MIB)
    """)
    assert result.stdout == "200\n"
    assert result.stderr.count("the recording stops here") == len(result.stderr.splitlines()) == 1
    assert 0 < len(gpuprobe.read(machine.folder / "run.jsonl").stages) < 100


@pytest.mark.parametrize("error", ["KeyboardInterrupt", "TimeoutError"])
def test_what_a_signal_raises_inside_an_edge_reaches_the_job_and_measuring_goes_on(machine, error):
    result = machine.run(f"""
        import signal
        def handler(number, frame):
            sampler.resume()
            raise {error}
        signal.signal(signal.SIGALRM, handler)
        allocate(0)
        with gpuprobe.measure() as outer:
            (sampler,) = samplers()
            sampler.suspend()  # so that the next edge is sure to be waiting
            signal.setitimer(signal.ITIMER_REAL, 0.1)
            try:
                with gpuprobe.measure():
                    print("entered")
            except {error}:
                print("interrupted")
            with gpuprobe.measure() as after:
                kept = allocate("10MiB")
        show([outer.added // MIB, after.added // MIB])
    """)
    assert (result.stdout, result.stderr) == ("interrupted\n[10, 10]\n", "")


def test_ctrl_c_at_the_terminal_does_not_reach_the_sampler(machine):
    job = machine.start(
        """
        with gpuprobe.measure() as usage:
            try:
                show("waiting")
                for _ in range(6000):  # Python misses a signal that comes just before a blocking call
                    time.sleep(0.01)
            except KeyboardInterrupt:
                kept = allocate("10MiB")
        show(usage.added)
        """,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    job.stdout.readline()
    os.killpg(job.pid, signal.SIGINT)
    assert json.loads(job.stdout.readline()) == 10 * MIB
