"""A script with a stage and no recorder of its own."""

import gpuprobe

with gpuprobe.stage("inside"):
    block = gpuprobe.testing.allocate("10MiB")
