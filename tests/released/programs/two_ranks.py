"""The job behind data/rank0.jsonl and rank1.jsonl: two ranks on the CPU that also allocate on a GPU each."""

import pytorch_lightning as pl
from pytorch_lightning.demos.boring_classes import BoringModel

import gpuprobe
from gpuprobe.testing import allocate, busy
from gpuprobe_lightning import GPUProbeCallback


class Model(BoringModel):
    def work(self, mib):
        with allocate(f"{mib + 1000 * self.global_rank}MiB", self.global_rank):
            busy(0.15, duty=0.8, device=self.global_rank)

    def on_fit_start(self):
        self.weights = allocate("100MiB", self.global_rank)

    def training_step(self, batch, index):
        with gpuprobe.stage("encode"):
            self.work(200 + 10 * index)
        return super().training_step(batch, index)

    def validation_step(self, batch, index):
        self.work(600)


if __name__ == "__main__":
    pl.Trainer(
        callbacks=[GPUProbeCallback()],
        accelerator="cpu",
        strategy="ddp",
        devices=2,
        max_epochs=2,
        limit_train_batches=4,
        limit_val_batches=1,
        log_every_n_steps=2,
        enable_checkpointing=False,
        enable_progress_bar=False,
    ).fit(Model())
