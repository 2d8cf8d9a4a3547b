import pytorch_lightning as pl
from pytorch_lightning.demos.boring_classes import BoringModel

from gpuprobe_lightning import GPUProbeCallback

probe = GPUProbeCallback()
trainer = pl.Trainer(callbacks=[probe], devices=1, max_epochs=1)
trainer.fit(BoringModel())
print(probe.stages["train"].peak)  # bytes
