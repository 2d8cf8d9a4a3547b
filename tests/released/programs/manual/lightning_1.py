import pytorch_lightning as pl
from pytorch_lightning.demos.boring_classes import BoringModel

import gpuprobe
from gpuprobe_lightning import GPUProbeCallback


class Model(BoringModel):
    def training_step(self, batch, batch_idx):
        with gpuprobe.stage("encode"):  # gives gpu/encode/peak_mib and the rest
            return super().training_step(batch, batch_idx)


pl.Trainer(callbacks=[GPUProbeCallback()], devices=1, max_epochs=1).fit(Model())
