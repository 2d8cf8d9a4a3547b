"""A model whose steps take known sizes. Only programs import this, since it imports Lightning."""

import os
import warnings

import lightning.pytorch as pl
import torch
from torch.utils.data import DataLoader

import gpuprobe
from gpuprobe.measuring import inner_edge
from gpuprobe_lightning import GPUProbeCallback

SIZES = {"sanity_check": 100, "train": 200, "validate": 900, "test": 300, "predict": 400}
QUIET = {"enable_progress_bar": False, "enable_model_summary": False, "enable_checkpointing": False}

warnings.filterwarnings("ignore", module="lightning|pytorch_lightning")
torch.set_num_threads(1)


def use(mib, device=0):
    """Take memory for a moment. The readings make sure that it is seen, however busy the machine is."""
    with gpuprobe.testing.allocate(mib * 2**20, device):
        inner_edge()
    inner_edge()


def data(batches):
    return DataLoader(torch.ones(batches, 2))


class Steps:
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(2, 1)

    def work(self, stage, index):
        use(SIZES[stage])

    def training_step(self, batch, index):
        self.work("train", index)
        loss = self.layer(batch).sum()
        self.log("loss", loss)
        return loss

    def validation_step(self, batch, index):
        self.work("sanity_check" if self.trainer.sanity_checking else "validate", index)
        self.log("val_loss", 1.0)

    def test_step(self, batch, index):
        self.work("test", index)

    def predict_step(self, batch, index):
        self.work("predict", index)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01)


class Model(Steps, pl.LightningModule):
    pass


class Ranked(Model):
    """Rank 1 takes 1000 MiB more than rank 0, on the same GPU. Each keeps 50 MiB throughout."""

    def on_fit_start(self):
        self.weights = gpuprobe.testing.allocate(0), gpuprobe.testing.allocate("50MiB")

    def on_fit_end(self):
        del self.weights

    def work(self, stage, index):
        use(SIZES[stage] + 1000 * self.global_rank)

    def val_dataloader(self):
        return data(2 + 3 * self.global_rank)

    test_dataloader = val_dataloader


def trainer(name="run", package=pl, **options):
    """It logs to the folder `name`."""
    defaults = {
        "accelerator": "cpu",
        "max_epochs": 1,
        "callbacks": [GPUProbeCallback()],
        "logger": package.loggers.TensorBoardLogger(os.getcwd(), name="", version=name),
    }
    return package.Trainer(**QUIET | defaults | options)


def two_ranks(**options):
    """The folder's version is left to Lightning, so that only rank 0 knows it."""
    logger = pl.loggers.TensorBoardLogger("logs", name="")
    fixed = {"logger": logger, "log_every_n_steps": 2, "use_distributed_sampler": False}
    return trainer(**fixed | options)


def peaks_mib(callback):
    return {stage: usage.peak // 2**20 for stage, usage in callback.stages.items()}
