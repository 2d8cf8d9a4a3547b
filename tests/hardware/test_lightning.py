"""The callback on a real CUDA model. Its sizes dwarf the libraries' own memory, which SLACK allows for."""

from importlib.util import find_spec

import pytest

SLACK = 384

SCRIPT = """
    import torch
    if not torch.cuda.is_available():
        show(None)
        sys.exit()
    import pytorch_lightning as pl
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
    from gpuprobe_lightning import GPUProbeCallback

    def use(mib):
        # It is gone within microseconds, and mostly comes from the cache: no sampler could see it.
        torch.empty(mib * 2**20, dtype=torch.uint8, device="cuda")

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

    data = torch.utils.data.DataLoader(torch.ones(9, 64))
    trainer = pl.Trainer(
        accelerator="cuda", devices=1, max_epochs=1, log_every_n_steps=3, val_check_interval=5,
        callbacks=[GPUProbeCallback()], enable_progress_bar=False, enable_checkpointing=False,
    )
    model = Model()
    trainer.fit(model, data, data)
    trainer.test(model, data)
    trainer.predict(model, data)
    events = EventAccumulator(trainer.log_dir).Reload()
    points = {tag: [point.value for point in events.Scalars(tag)] for tag in events.Tags()["scalars"]}
    show(points | {"torch's own peak": [torch.cuda.max_memory_allocated() / 2**20]})
"""

EXPECTED = {
    "gpu/sanity_check/peak_mib": [1536],
    "gpu/train/peak_mib": [2048, 3072, 2048],
    "gpu/validate/peak_mib": [4096],
    "gpu/test/peak_mib": [512],
    "gpu/predict/peak_mib": [1024],
    "gpu_phase/forward/peak_mib": [512] * 3,
    "gpu_phase/backward/peak_mib": [1024] * 3,
    "gpu_phase/optimizer/peak_mib": [2048] * 3,
    "torch's own peak": [4096],
}


@pytest.mark.skipif(
    not all(map(find_spec, ("torch", "pytorch_lightning", "tensorboard"))), reason="needs gpuprobe[lightning]"
)
def test_stages_and_phases_of_a_cuda_model_have_their_own_peaks(machine):
    points = machine.value(SCRIPT)
    if points is None:
        pytest.skip("needs a CUDA build of torch")
    for tag, sizes in EXPECTED.items():
        assert points[tag] == pytest.approx([size + SLACK / 2 for size in sizes], abs=SLACK / 2), tag
    assert points["gpu/train/footprint_mib"][-1] > 4096  # validation's block stays in the cache
