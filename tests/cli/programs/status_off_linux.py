"""Runs `gpuprobe status` as if on macOS."""

import sys

import gpuprobe.cli
import gpuprobe.sharing

sys.platform = "darwin"
gpuprobe.cli.main(["status"])
