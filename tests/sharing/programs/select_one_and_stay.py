"""Prints the index of the GPU that it gets, and keeps that until its input ends."""

import sys

import gpuprobe

print(gpuprobe.select().devices[0].index, flush=True)
sys.stdin.read()
