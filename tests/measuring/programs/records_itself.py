"""Makes a context while it records, so that a second process starts to find out the context's size."""

import time

import gpuwork

import gpuprobe

with gpuprobe.record():
    gpuwork.alloc(0)
    with gpuprobe.stage("learns"):
        time.sleep(0.05)
