"""The job's own failures, and ours."""

import signal

import gpuprobe
from lightning_callback.logs import IMPORTS, curves, peaks, rows, shown
from machines import MIB

FAILING = """
        class Failing(Model):
            def work(self, stage, index):
                use(700 if index == 3 else 200)
                if index == 3:
                    {}
"""


def recorded(folder):
    (path,) = folder.glob("gpuprobe-rank0-*.jsonl")
    return gpuprobe.read(path).stages


def test_after_an_exception_the_data_is_on_disk_and_the_callback_works_again(job, tmp_path):
    result = job(
        FAILING.format("raise error")
        + """
        error, callback = ZeroDivisionError("mine"), GPUProbeCallback()
        try:
            trainer(callbacks=[callback], log_every_n_steps=2).fit(Failing(), data(9))
        except ZeroDivisionError as caught:
            show(caught is error and caught.__context__ is None)
        trainer("again", callbacks=[callback]).test(Model(), data(1))
        sys.stdout.flush()
        os._exit(0)
    """
    )
    assert shown(result) is True
    assert "gpuprobe: fit (simulated, cut short)" in result.stderr
    assert rows(result.stderr)["train"][0] == "700 MiB"
    assert curves(tmp_path / "run")["gpu/train/peak_mib"] == {1: 200, 3: 700}
    assert recorded(tmp_path / "run")["train"].peak == 700 * MIB
    assert peaks(tmp_path / "again") == {"test": 300}


def test_an_exception_in_validation_ends_both_stages(job, tmp_path):
    code = "trainer(num_sanity_val_steps=0).fit(Failing(), data(2), data(9))"
    result = job(FAILING.format("raise KeyError('mine')") + f"        {code}", status=1)
    assert result.stderr.endswith("KeyError: 'mine'\n")
    assert peaks(tmp_path / "run") == {"train": 200, "validate": 700}


def test_ctrl_c_leaves_the_table_and_the_data(job, tmp_path):
    result = job(
        FAILING.format("os.kill(os.getpid(), signal.SIGINT); time.sleep(60)")
        + """
        import contextlib, signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with contextlib.suppress(SystemExit):  # whether Lightning exits depends on its version
            trainer().fit(Failing(), data(9))
    """
    )
    assert result.stderr.count("cut short") == 1
    assert rows(result.stderr)["train"][0] == "700 MiB"
    assert peaks(tmp_path / "run") == {"train": 700}


def test_a_killed_job_leaves_its_recording(job, tmp_path):
    code = FAILING.format("os.kill(os.getpid(), 9)") + "        trainer().fit(Failing(), data(9))"
    job(code, status=-signal.SIGKILL)
    assert recorded(tmp_path / "run")["train"].peak == 700 * MIB


def test_with_no_gpu_it_says_so_once_and_logs_nothing(job, monkeypatch, tmp_path):
    monkeypatch.delenv("GPUPROBE_SIMULATE")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    result = job("""
        class Plain(Model):
            def work(self, stage, index):
                pass
        runner = trainer(log_every_n_steps=1)
        runner.fit(Plain(), data(3), data(1))
        runner.test(Plain(), data(1))
    """)
    assert result.stderr.count("gpuprobe") == 1
    assert set(curves(tmp_path / "run")) - {"hp_metric"} == {"epoch", "loss", "val_loss"}


def test_a_folder_that_cannot_be_written_costs_only_the_recording(job, tmp_path):
    (tmp_path / "file").touch()
    result = job("trainer(logger=False, default_root_dir='file/logs').fit(Model(), data(2))")
    assert result.stderr.count("the job goes on without a recording") == 1
    assert rows(result.stderr)["train"][0] == "200 MiB"


def test_a_full_disk_costs_only_the_rest_of_the_recording(job):
    result = job("""
        import resource, signal
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20))
        class Filling(Model):
            def on_train_start(self):
                (name,) = (name for name in os.listdir() if name.endswith(".jsonl"))
                with open(name, "a") as file:
                    file.write("\\n" * (2**20 - os.path.getsize(name) - 2000))
        trainer(logger=False).fit(Filling(), data(30))
    """)
    assert result.stderr.count("the recording stops here") == 1
    assert rows(result.stderr)["train"][0] == "200 MiB"


def test_a_logger_that_refuses_our_points_is_dropped_and_the_others_go_on(job, tmp_path):
    result = job("""
        class Picky(pl.loggers.CSVLogger):
            def log_metrics(self, metrics, step):
                assert "gpu/train/peak_mib" not in metrics
        loggers = [Picky("csv"), pl.loggers.TensorBoardLogger(".", name="", version="run")]
        trainer(logger=loggers, log_every_n_steps=1).fit(Model(), data(3))
    """)
    assert result.stderr.count("no more points go to") == 1
    assert list(curves(tmp_path / "run")["gpu/train/peak_mib"]) == [0, 1, 2]


def test_if_lightning_changes_under_it_the_job_goes_on(job):
    result = job("""
        import gpuprobe_lightning.internals
        gpuprobe_lightning.internals.accumulating = lambda trainer: trainer.moved
        runner = trainer(log_every_n_steps=1)
        runner.fit(Model(), data(3))
        show(runner.global_step)
    """)
    assert shown(result) == 3
    assert result.stderr.count("the callback stops measuring") == 1


def test_sick_drivers_give_right_figures_or_none(machine, tmp_path):
    machine.real_torch("1x24GiB")
    result = machine.run(
        IMPORTS
        + """
        import stand_in_driver
        class Sickening(Model):
            def work(self, stage, index):
                if index == 4:
                    stand_in_driver.switch(**later)
                use(200)
        cases = {
            "powerless": ({"no_power": True}, {}),
            "container": ({"host_pids": True}, {}),
            "broken": ({"init_error": 18}, {}),
            "dying": ({}, {"dying": True}),
            "hanging": ({}, {"hanging": True}),
        }
        import multiprocessing
        def train(name):
            print(f"== {name}", file=sys.stderr, flush=True)
            gpuprobe.testing.allocate(0)
            trainer(name, log_every_n_steps=2).fit(Sickening(), data(8))
        for name, (first, later) in cases.items():
            stand_in_driver.switch(**first)
            process = multiprocessing.get_context("fork").Process(target=train, args=(name,))
            process.start()
            process.join()
            assert process.exitcode == 0
            stand_in_driver.switch(**dict.fromkeys([*first, *later], False))
    """
    )
    said = dict(part.split("\n", 1) for part in result.stderr.split("== ")[1:])
    logged = {name: curves(tmp_path / name) for name in said}
    whole, half = dict.fromkeys([1, 3, 5, 7], 200), dict.fromkeys([1, 3], 200)
    assert {name: tags.get("gpu/train/peak_mib") for name, tags in logged.items()} == {
        "powerless": whole,
        "container": whole,
        "broken": None,
        "dying": half,
        "hanging": half,
    }
    assert all(list(tags["loss"]) == list(whole) for tags in logged.values())
    assert "gpu/train/power_watts" not in logged["powerless"]
    assert "gpuprobe/simulated" not in logged["container"]
    for name in ("broken", "dying", "hanging"):
        assert said[name].count("What it cannot measure is unknown") == 1
    assert rows(said["dying"])["train"] == ["n/a"] * 3
    assert "\nn/a: the NVIDIA driver" in said["dying"]
