"""Stands for the `train.py` of the manual's commands."""

import time

import gpuprobe

with gpuprobe.stage("train"):
    block = gpuprobe.testing.allocate("1GiB")
    print("training", flush=True)
    time.sleep(0.2)
