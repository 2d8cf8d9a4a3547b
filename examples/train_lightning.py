"""Train a small model and log its GPU use. With no GPU:

GPUPROBE_SIMULATE=2x24GiB python examples/train_lightning.py
tensorboard --logdir lightning_logs
"""

import pytorch_lightning as pl
import torch
from torch.utils.data import DataLoader, TensorDataset

import gpuprobe
from gpuprobe_lightning import GPUProbeCallback


def pretend(mib: int) -> None:
    """On the CPU torch puts nothing on a GPU, so take memory and time there as a larger model would."""
    if not torch.cuda.is_available():
        with gpuprobe.testing.allocate(f"{mib}MiB"):
            gpuprobe.testing.busy(0.03)


class Regression(pl.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = torch.nn.Sequential(torch.nn.Linear(16, 64), torch.nn.ReLU())
        self.head = torch.nn.Linear(64, 1)

    def loss(self, inputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.mse_loss(self.head(self.encoder(inputs)), targets)

    def training_step(self, batch: list[torch.Tensor], index: int) -> torch.Tensor:
        with gpuprobe.stage("encode"):
            pretend(9000 if self.global_step == 73 else 2000 + 20 * index)  # one unusually long batch
            loss = self.loss(*batch)
        self.log("loss", loss)
        return loss

    def validation_step(self, batch: list[torch.Tensor], index: int) -> None:
        pretend(6000)
        self.log("val_loss", self.loss(*batch))

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), lr=3e-3)


def batches(count: int) -> DataLoader[tuple[torch.Tensor, ...]]:
    inputs = torch.randn(32 * count, 16)
    return DataLoader(TensorDataset(inputs, inputs.sum(dim=1, keepdim=True)), batch_size=32)


if __name__ == "__main__":
    trainer = pl.Trainer(
        callbacks=[GPUProbeCallback()],
        devices=1,
        max_epochs=3,
        log_every_n_steps=10,
        enable_checkpointing=False,
    )
    trainer.fit(Regression(), batches(40), batches(20))
