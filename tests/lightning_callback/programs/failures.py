"""Jobs that fail, and jobs around which something else does."""

import contextlib
import multiprocessing
import os
import resource
import signal
import sys
import time

import lightning.pytorch as pl
from models import Model, data, trainer, use

import gpuprobe
import stand_in_driver
from gpuprobe.measuring.readings import Readings
from gpuprobe.training.stages import TrainerStage
from gpuprobe_lightning import GPUProbeCallback, internals
from program_tools import MIB, show


class Failing(Model):
    """Its fourth batch is its largest, and then calls `fail`."""

    def __init__(self, fail):
        super().__init__()
        self.fail = fail

    def work(self, stage, index):
        use(700 if index == 3 else 200)
        if index == 3:
            self.fail()


def raising(error):
    def fail(*_):
        raise error

    return fail


def exception_and_second_call():
    """Shows whether the job caught its own exception, unchanged. It ends with no chance to save anything."""
    error, callback = ZeroDivisionError("mine"), GPUProbeCallback()
    try:
        trainer(callbacks=[callback], log_every_n_steps=2).fit(Failing(raising(error)), data(9))
    except ZeroDivisionError as caught:
        show(caught is error and caught.__context__ is None)
    trainer("again", callbacks=[callback]).test(Model(), data(1))
    sys.stdout.flush()
    os._exit(0)


def exception_in_validation():
    trainer(num_sanity_val_steps=0).fit(Failing(raising(KeyError("mine"))), data(2), data(9))


def ctrl_c():
    def interrupt():
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(60)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    with contextlib.suppress(SystemExit):  # whether Lightning exits depends on its version
        trainer().fit(Failing(interrupt), data(9))


def signal_inside_callback(name, place):
    """A signal arrives once, while the callback is at `place`. Returns what the job caught."""
    pending = [signal.Signals[name]]
    signal.signal(pending[0], raising(TimeoutError("preempted")))

    def arrive(here):
        if here == place and pending:
            signal.raise_signal(pending.pop())

    class Board(pl.loggers.TensorBoardLogger):
        def log_metrics(self, metrics, step):
            if "gpu/train/peak_mib" in metrics:
                arrive("points")
            super().log_metrics(metrics, step)

    class Terminal:
        def write(self, text):
            sys.__stderr__.write(text)
            if "gpuprobe: fit" in text:
                arrive("table")

        def flush(self):
            sys.__stderr__.flush()

    take = Readings.take

    def take_interrupted(*arguments, **options):
        arrive("reading")
        take(*arguments, **options)

    class Preempted(Model):
        def on_train_batch_end(self, *_):
            Readings.take = take_interrupted  # the callback takes the next reading, as the next batch begins

    sys.stderr = Terminal()
    try:
        trainer(logger=Board("board"), log_every_n_steps=1).fit(Preempted(), data(3))
    except TimeoutError as error:
        return str(error)
    return "nothing"


def killed():
    trainer().fit(Failing(lambda: os.kill(os.getpid(), signal.SIGKILL)), data(9))


def no_gpu():
    class Plain(Model):
        def work(self, stage, index):
            pass

    runner = trainer(log_every_n_steps=1)
    runner.fit(Plain(), data(3), data(1))
    runner.test(Plain(), data(1))


def unwritable_folder():
    trainer(logger=False, default_root_dir="file/logs").fit(Model(), data(2))


def full_disk():
    class Filling(Model):
        def on_train_start(self):
            (name,) = (name for name in os.listdir() if name.endswith(".jsonl"))
            with open(name, "a") as file:
                file.write("\n" * (MIB - os.path.getsize(name) - 2000))

    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (MIB, MIB))
    trainer(logger=False).fit(Filling(), data(30))


def closed_standard_error():
    class Closing(Model):
        def on_test_end(self):
            sys.stderr.close()

    trainer().test(Closing(), data(1))


def picky_logger():
    class Picky(pl.loggers.CSVLogger):
        def log_metrics(self, metrics, step):
            assert "gpu/train/peak_mib" not in metrics

    loggers = [Picky("csv"), pl.loggers.TensorBoardLogger(".", name="", version="run")]
    trainer(logger=loggers, log_every_n_steps=1).fit(Model(), data(3))


def broken_callback(broken):
    """Breaks one of the ways by which the job enters gpuprobe's code."""

    class Staged(Model):
        def work(self, stage, index):
            with gpuprobe.stage("encode"):
                use(200)

    owner, name = {
        "lightning_changed": (internals, "accumulating"),
        "fetch": (TrainerStage, "begin_wait"),
        "phase": (TrainerStage, "add_phase"),
        "user_stage": (TrainerStage, "add_user_stage"),
    }[broken]
    setattr(owner, name, raising(AttributeError("moved")))
    callback = GPUProbeCallback()
    runner = trainer(callbacks=[callback], log_every_n_steps=1)
    runner.fit(Staged(), data(3))
    hooks_left = [name for name in vars(runner.fit_loop.epoch_loop) if name.endswith("_fetch")]
    return {"steps": runner.global_step, "stages": list(callback.stages), "hooks_left": hooks_left}


def fit_on_sick_driver(name, later_quirks):
    class Sickening(Model):
        def work(self, stage, index):
            if index == 4:
                stand_in_driver.switch(**later_quirks)
            use(200)

    print(f"== {name}", file=sys.stderr, flush=True)
    gpuprobe.testing.allocate(0)
    trainer(name, log_every_n_steps=2).fit(Sickening(), data(8))


def sick_drivers():
    """Each case has quirks from the start, and quirks from the fifth batch on. Each runs in a fork."""
    cases = {
        "powerless": ({"no_power": True}, {}),
        "container": ({"host_pids": True}, {}),
        "broken": ({"init_error": 18}, {}),
        "dying": ({}, {"dying": True}),
        "hanging": ({}, {"hanging": True}),
    }
    for name, (first, later) in cases.items():
        stand_in_driver.switch(**first)
        process = multiprocessing.get_context("fork").Process(target=fit_on_sick_driver, args=(name, later))
        process.start()
        process.join()
        assert process.exitcode == 0
        stand_in_driver.switch(**dict.fromkeys([*first, *later], False))
