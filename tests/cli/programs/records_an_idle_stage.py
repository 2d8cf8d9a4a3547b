"""Records, to the file that is named, a stage `load` that does nothing."""

import sys

import gpuprobe

with gpuprobe.record(sys.argv[1]), gpuprobe.stage("load"):
    pass
