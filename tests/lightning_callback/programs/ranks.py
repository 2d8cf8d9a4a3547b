"""Jobs with two ranks, or with one in a worker."""

import os
import sys
import time
from pathlib import Path

import lightning.pytorch as pl
import torch
from models import Model, Ranked, data, trainer, two_ranks, use

import gpuprobe
import gpuprobe.training.ranks
from gpuprobe_lightning import GPUProbeCallback
from program_tools import GIB, wait_until


def ddp_twice():
    two_ranks(strategy="ddp", devices=2).fit(Ranked(), data(4))
    with gpuprobe.testing.allocate(3 * GIB if os.environ["LOCAL_RANK"] == "1" else 0):
        torch.distributed.barrier()
        two_ranks(strategy="ddp", devices=2).test(Ranked())


class FailingOnRank1(Ranked):
    def on_train_batch_end(self, outputs, batch, index):
        if self.global_rank == 1 and index == 2:
            raise KeyError("mine")


def spawn_and_fail():
    two_ranks(strategy="ddp_spawn", devices=2).fit(Ranked(), data(4))
    print("== failing", file=sys.stderr, flush=True)
    try:
        two_ranks(strategy="ddp_spawn", devices=2).fit(FailingOnRank1(), data(9))
    except torch.multiprocessing.ProcessRaisedException as error:
        print(error)


def one_of_two_nodes():
    two_ranks(strategy="ddp", num_nodes=2).fit(Ranked(), data(4))


def blind_rank_0():
    class Blinding(pl.Callback):
        def setup(self, trainer, module, stage):
            if trainer.global_rank == 0:
                del os.environ["GPUPROBE_SIMULATE"]
                os.environ["CUDA_VISIBLE_DEVICES"] = ""

    class Half(Model):
        def work(self, stage, index):
            if self.global_rank:
                use(200)

    callbacks = [Blinding(), GPUProbeCallback()]
    two_ranks(strategy="ddp_fork", devices=2, callbacks=callbacks).fit(Half(), data(4))


def failing_worker_with_stuck_logger():
    failed = Path("failed")

    class Stuck(pl.loggers.CSVLogger):
        def save(self):
            if failed.exists():
                time.sleep(600)

    class Failing(Model):
        def on_train_batch_end(self, *_):
            failed.touch()
            raise KeyError("mine")

    loggers = [pl.loggers.CSVLogger("csv", name=""), Stuck("stuck")]
    trainer(strategy="ddp_fork", devices=1, logger=loggers).fit(Failing(), data(4))


def late_rank_1():
    done = Path("rank 0 is done")

    class Late(Model):
        def on_test_end(self):
            if self.global_rank:
                wait_until(done.exists, seconds=120)

        def teardown(self, stage):
            done.touch()

    gpuprobe.training.ranks._PATIENCE = 0.1
    two_ranks(strategy="ddp_fork", devices=2).test(Late(), data(1))
