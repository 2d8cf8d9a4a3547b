"""A conftest.py that starts CUDA, after which the visible GPUs cannot change."""

import gpuprobe.driver

gpuprobe.driver.cuda().uuids()
