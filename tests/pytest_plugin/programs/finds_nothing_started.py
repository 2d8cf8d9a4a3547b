"""Passes only if the plugin has imported and started nothing."""

import os
import sys
from pathlib import Path


def test_it():
    assert not {"pynvml", "torch", "rich", "psutil", "msgspec", "gpuprobe"} & set(sys.modules)
    assert not Path(f"/proc/self/task/{os.getpid()}/children").read_text()
