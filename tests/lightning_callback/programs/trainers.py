"""Jobs with various packages, loggers and folders."""

import copy
import importlib
import pickle
import random
import sys
import threading
import time

import fsspec
import lightning.pytorch as pl
import numpy
import torch
from models import Model, Steps, data, peaks_mib, trainer
from torch.utils.data import DataLoader

from gpuprobe_lightning import GPUProbeCallback


def fit(options):
    trainer(**options).fit(Model(), data(2))


def fit_with_package(name, listed):
    package = importlib.import_module(name)

    class Theirs(Steps, package.LightningModule):
        pass

    callbacks = [GPUProbeCallback()] if listed else GPUProbeCallback()
    trainer(package=package, callbacks=callbacks).fit(Theirs(), data(2))


def import_with_one_package():
    """Returns the packages of the classes that the callback then inherits from, other than gpuprobe's."""
    for name in list(sys.modules):
        if name.startswith(("gpuprobe_lightning", "lightning.")):
            del sys.modules[name]
    sys.modules["lightning"] = None
    callback = importlib.import_module("gpuprobe_lightning").GPUProbeCallback
    assert issubclass(callback, importlib.import_module("pytorch_lightning").Callback)
    return [base.__module__.partition(".")[0] for base in callback.__mro__[2:]]


def two_loggers():
    loggers = [pl.loggers.CSVLogger("csv", name=""), pl.loggers.TensorBoardLogger("board", name="")]
    trainer(logger=loggers, log_every_n_steps=2).fit(Model(), data(4))


def no_printed_table():
    trainer(callbacks=[GPUProbeCallback(print_table=False)]).test(Model(), data(1))


def timed_fit():
    started = time.time()
    trainer().fit(Model(), data(2), data(1))
    return started, time.time()


def outcome(name, callbacks):
    """All that a job could notice after a fit."""
    pl.seed_everything(1)
    model, runner = Model(), trainer(name, callbacks=callbacks, log_every_n_steps=2, max_epochs=2)
    runner.fit(model, DataLoader(torch.rand(5, 2), shuffle=True), data(1))
    runner.save_checkpoint(f"{name}.ckpt")
    return [
        model.layer.weight.tolist(),
        [random.random(), numpy.random.rand(), torch.rand(1).item()],
        sorted(runner.callback_metrics),
        sorted(vars(runner.fit_loop.epoch_loop)),
        threading.active_count(),
        repr(torch.load(f"{name}.ckpt", weights_only=True)),
    ]


def with_and_without_callback():
    return outcome("plain", []), outcome("probed", [GPUProbeCallback()])


COPIES = []


def duplicate(callback):
    COPIES.extend([pickle.loads(pickle.dumps(callback)), copy.deepcopy(callback)])


class Copying(Model):
    """It is pickled too, since Lightning gives each callback the model's `log` method."""

    def on_before_backward(self, loss):
        duplicate(self.trainer.callbacks[0])


def copies():
    """Returns the peaks of two copies each from before, during and after a fit, once each has run a test."""
    callback = GPUProbeCallback()
    duplicate(callback)
    trainer(callbacks=[callback], log_every_n_steps=1).fit(Copying(), data(1))
    duplicate(callback)
    for each in COPIES:
        trainer(callbacks=[each], logger=False).test(Model(), data(1))
    return [peaks_mib(each) for each in COPIES]


def tune_and_fit():
    class Tunable(Model):
        lr = 0.1

    runner, model = trainer(log_every_n_steps=2), Tunable()
    pl.tuner.Tuner(runner).lr_find(model, data(8), num_training=5)
    runner.fit(model, data(8))


def remote_folder():
    trainer(logger=pl.loggers.TensorBoardLogger("memory://bucket", name="")).fit(Model(), data(2))
    fsspec.filesystem("memory").get("/bucket/version_0", "fetched", recursive=True)
