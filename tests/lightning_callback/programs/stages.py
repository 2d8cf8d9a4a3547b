"""Jobs whose stages, steps and phases take known sizes."""

import time

import torch
from models import Model, data, peaks_mib, trainer, use
from torch.utils.data import DataLoader

import gpuprobe
from gpuprobe_lightning import GPUProbeCallback


def every_stage():
    callback = GPUProbeCallback()
    runner = trainer(callbacks=[callback])
    runner.fit(Model(), data(3), data(2))
    runner.test(Model(), data(2))
    runner.predict(Model(), data(2))
    return peaks_mib(callback)


def validate():
    trainer().validate(Model(), data(1))


def test():
    trainer().test(Model(), data(1))


def spikes():
    class Spiky(Model):
        def work(self, stage, index):
            if index == 6:
                with gpuprobe.testing.allocate("2GiB"):  # only the sampler sees this one
                    time.sleep(1)
            use(700 if index == 15 else 200)

    trainer(log_every_n_steps=5).fit(Spiky(), data(17))


def validation_in_mid_epoch():
    class Averaged(Model):
        def on_validation_start(self):
            self.copy = gpuprobe.testing.allocate("100MiB")

        def on_validation_end(self):
            self.copy.free()

    runner = trainer(log_every_n_steps=4, val_check_interval=3, num_sanity_val_steps=0)
    gpuprobe.testing.allocate(0)
    runner.fit(Averaged(), data(8), data(1))


def short_busy_steps():
    class Busy(Model):
        def work(self, stage, index):
            gpuprobe.testing.busy(0.05)

    trainer(log_every_n_steps=1).fit(Busy(), data(40))


def second_gpu():
    class Second(Model):
        def work(self, stage, index):
            use(512, device=1)

    trainer().test(Second(), data(1))


def two_epochs(batches, options):
    trainer(max_epochs=2, **options).fit(Model(), data(batches))


def resume_and_stop_early():
    class Stopping(Model):
        def work(self, stage, index):
            use(200)
            self.trainer.should_stop = self.current_epoch == 1 and index == 2

    first = trainer("first")
    first.fit(Model(), data(4))
    first.save_checkpoint("first.ckpt")
    trainer(max_epochs=3, log_every_n_steps=2).fit(Stopping(), data(4), ckpt_path="first.ckpt")


def phases():
    class Hungry(torch.optim.SGD):
        def step(self, closure):
            closure()
            use(600)

    class Phased(Model):
        def backward(self, loss):
            use(400)
            loss.backward()

        def configure_optimizers(self):
            return Hungry(self.parameters(), lr=0.1)

    trainer(log_every_n_steps=2).fit(Phased(), data(4))


def two_optimizers():
    """Returns how many hooks are left on each."""

    class Small(torch.optim.SGD):
        def step(self, closure):
            closure()
            use(50)

    class Adversaries(Model):
        def __init__(self):
            super().__init__()
            self.automatic_optimization = False

        def training_step(self, batch, index):
            for optimizer, size in zip(self.optimizers(), (200, 800), strict=True):
                use(size)
                self.manual_backward(self.layer(batch).sum())
                optimizer.step()
            self.log("loss", 1.0)

        def configure_optimizers(self):
            return [Small(self.parameters(), lr=0.1) for _ in range(2)]

    runner = trainer(log_every_n_steps=2)
    runner.fit(Adversaries(), data(4))
    return [len(optimizer._optimizer_step_post_hooks) for optimizer in runner.optimizers]


def skipped_batches():
    class Skipping(Model):
        def on_train_batch_start(self, batch, index):
            return -1 if index == 2 else None

        def training_step(self, batch, index):
            use(200)

        def on_train_epoch_end(self):
            use(900)

    trainer(log_every_n_steps=1, max_epochs=2).fit(Skipping(), data(4))


def slow_loader_and_slow_hook():
    def slowly(rows):
        time.sleep(0.4)
        return torch.stack(rows)

    class SlowHook(Model):
        def on_train_batch_end(self, *_):
            time.sleep(0.4)

    gpuprobe.testing.allocate(0)
    trainer("loader").fit(Model(), DataLoader(torch.ones(3, 2), collate_fn=slowly))
    trainer("hook").fit(SlowHook(), data(3))


def awkward_stage_names():
    sizes = {
        "train": {"encode": 10, "train": 20, "../d\xe9codeur \x1b[2J<b>": 30, "\u7f16": 40, "\u7801": 50},
        "validate": {"beam search": 60},
    }

    class Staged(Model):
        def work(self, stage, index):
            for name, size in sizes[stage].items():
                with gpuprobe.stage(name):
                    use(size + (100 if index == 0 else 0))

    trainer(log_every_n_steps=2, num_sanity_val_steps=0).fit(Staged(), data(4), data(1))


def endless_stage_names():
    class Numbered(Model):
        def work(self, stage, index):
            for number in range(150):
                with gpuprobe.stage(f"item {number}"):
                    pass

    trainer().test(Numbered(), data(1))
