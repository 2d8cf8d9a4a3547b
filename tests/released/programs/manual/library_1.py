import gpuprobe
from gpuprobe.testing import busy


@gpuprobe.measure  # or @gpuprobe.measure("training")
def train():
    busy(1, duty=0.5)


train()
