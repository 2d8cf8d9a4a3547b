import pytest

import gpuprobe
from machines import GIB, MIB

CONTEXT = 512 * MIB


def test_stages_nest_repeat_and_last_from_mark_to_mark(machine):
    stages = machine.value("""
        kept = []
        @gpuprobe.stage
        def load():
            kept.append(allocate("100MiB"))
            time.sleep(0.1)
        with gpuprobe.record() as recorder:
            load()
            recorder.mark("train")
            for size in ("20MiB", "60MiB", "40MiB"):
                with gpuprobe.stage("step"):
                    spike(size)
            gpuprobe.mark("save")
            spike("10MiB")
        show([[name, u.added // MIB, u.peak // MIB] for name, u in recorder.recording.stages.items()])
    """)
    assert stages == [["load", 100, 100], ["train", 60, 160], ["step", 60, 160], ["save", 10, 110]]


def test_stages_start_nothing_when_nothing_records(machine):
    assert machine.value("""
        with gpuprobe.stage("load"):
            gpuprobe.mark("train")
        show([len(samplers()), "pynvml" in sys.modules])
    """) == [0, False]


def test_short_runs_of_a_stage_have_a_load_only_if_they_are_back_to_back(machine):
    stages = machine.value("""
        allocate(0)
        with gpuprobe.record() as recorder:
            for _ in range(30):
                with gpuprobe.stage("steady"):
                    busy(0.05)
            for _ in range(300):
                with gpuprobe.stage("work"):
                    time.sleep(0.001)
                with gpuprobe.stage("wait"):
                    time.sleep(0.001)
        show(recorder.recording.stages)
    """)
    assert stages["steady"]["load"] > 20
    assert (stages["work"]["load"], stages["wait"]["load"]) == (None, None)


def test_the_timeline_has_a_row_for_each_change_of_each_process(machine):
    neighbour = machine.neighbour("1GiB")
    pid = machine.value("""
        allocate(0)
        with gpuprobe.record("out/run.jsonl"), gpuprobe.stage("load"):
            spike("100MiB")
            time.sleep(0.1)
        show(os.getpid())
    """)
    rows = gpuprobe.read(machine.folder / "out/run.jsonl").timeline()
    assert set(rows[0]) == {"time_s", "uuid", "pid", "ours", "memory_bytes", "load_percent", "stage"}
    assert [row["time_s"] for row in rows] == sorted(row["time_s"] for row in rows)
    assert {(row["pid"], row["ours"]) for row in rows} == {(pid, True), (neighbour.pid, False)}
    assert [(row["memory_bytes"] - CONTEXT, row["stage"]) for row in rows if row["ours"]] == [
        (0, None),
        (100 * MIB, "load"),
        (0, "load"),
    ]


def test_a_later_recording_starts_from_the_present_state(machine):
    assert machine.value("""
        with gpuprobe.measure():
            old = allocate("1GiB")
        time.sleep(1.3)
        old.free()
        kept = allocate("100MiB")
        with gpuprobe.record() as recorder:
            pass
        show([recorder.recording.usage.peak, [row["memory_bytes"] for row in recorder.recording.timeline()]])
    """) == [100 * MIB, [100 * MIB + CONTEXT]]


def test_recordings_may_overlap_and_be_read_while_they_run(machine):
    assert machine.value("""
        first = gpuprobe.record().start()
        a = allocate("10MiB")
        second = gpuprobe.record(interval="50ms").start()
        b = allocate("20MiB")
        so_far = second.recording.usage
        first.stop()
        c = allocate("40MiB")
        second.stop()
        usages = first.recording.usage, so_far, second.recording.usage
        show([[usage.start // MIB, usage.peak // MIB] for usage in usages])
    """) == [[0, 30], [10, 30], [10, 70]]


def test_a_recording_holds_no_command_line_or_environment(machine, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "hunter2")
    machine.run("""
        with gpuprobe.record("run.jsonl"):
            worker = child("1GiB", wait="sys.stdin.read()  # hunter2")
    """)
    path = machine.folder / "run.jsonl"
    assert gpuprobe.read(path).usage.peak == GIB + CONTEXT
    assert b"hunter2" not in path.read_bytes()


def test_a_recording_replaces_an_earlier_one_and_no_other_file(machine):
    (machine.folder / "train.py").write_text("print('mine')")
    stages, errors = machine.value("""
        for name in ("old", "new"):
            with gpuprobe.record("run.jsonl"), gpuprobe.stage(name):
                pass
        errors = []
        for path in ("train.py", ".", "train.py/run.jsonl", "/dev/full"):
            try:
                gpuprobe.record(path).start()
            except gpuprobe.RecordingError as error:
                errors.append(str(error))
        show([list(gpuprobe.read("run.jsonl").stages), errors])
    """)
    assert (stages, len(errors)) == (["new"], 4)
    assert all("choose another" in error for error in errors)
    assert (machine.folder / "train.py").read_text() == "print('mine')"


@pytest.mark.parametrize(
    "options", [{"interval": 0}, {"interval": "forever"}, {"pid": 2**30}, {"pid": "self"}]
)
def test_bad_options_are_refused_at_once(options):
    with pytest.raises(gpuprobe.InvalidValue):
        gpuprobe.record(**options)


def test_memory_stays_flat_over_many_runs_of_a_stage(machine):
    assert (
        machine.value("""
        import gc
        def repeat(times):
            for _ in range(times):
                with gpuprobe.stage("step"):
                    pass
            gc.collect()
            return sys.getallocatedblocks()
        with gpuprobe.record():
            early = repeat(500)
            show(repeat(5000) - early)
    """)
        < 500
    )
