"""Fits, tests and predicts with `accelerator="cuda"`. Each stage and phase has a peak of its own."""

import pytorch_lightning as pl
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from gpuprobe_lightning import GPUProbeCallback
from program_tools import MIB
from torch_tools import tensor


def use(mib):
    """It is gone within microseconds, and mostly comes from the cache: no sampler could see it."""
    tensor(mib)


class Hungry(torch.optim.SGD):
    def step(self, closure):
        super().step(closure)
        use(2048)


class Model(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(64, 64)

    def training_step(self, batch, index):
        use(3072 if index == 4 else 512)
        outputs = self.layer(batch)
        outputs.register_hook(lambda _: use(1024))
        return outputs.sum()

    def validation_step(self, batch, index):
        use(1536 if self.trainer.sanity_checking else 4096)

    def test_step(self, batch, index):
        use(512)

    def predict_step(self, batch, index):
        use(1024)

    def configure_optimizers(self):
        return Hungry(self.parameters(), lr=0.01)


def logged_points():
    data = torch.utils.data.DataLoader(torch.ones(9, 64))
    trainer = pl.Trainer(
        accelerator="cuda",
        devices=1,
        max_epochs=1,
        log_every_n_steps=3,
        val_check_interval=5,
        callbacks=[GPUProbeCallback()],
        enable_progress_bar=False,
        enable_checkpointing=False,
    )
    model = Model()
    trainer.fit(model, data, data)
    trainer.test(model, data)
    trainer.predict(model, data)
    events = EventAccumulator(trainer.log_dir).Reload()
    points = {tag: [point.value for point in events.Scalars(tag)] for tag in events.Tags()["scalars"]}
    return points | {"torch's own peak": [torch.cuda.max_memory_allocated() / MIB]}
