import pytest

import machines

NAMES = """\
from gpuprobe.testing import allocate, busy
def spike(size, device=0):
    with allocate(size, device):
        time.sleep(0.3)
def child(size, wait="sys.stdin.read()", **options):
    code = f"import sys, time, gpuprobe; b = gpuprobe.testing.allocate({size!r}); print(flush=True); {wait}"
    process = subprocess.Popen([sys.executable, "-c", code], stdin=-1, stdout=-1, **options)
    process.stdout.readline()
    return process
def samplers():
    import psutil
    children = psutil.Process().children()
    return [one for one in children if b".sampler" in open(f"/proc/{one.pid}/cmdline", "rb").read()]
def pause():
    print(flush=True)
    input()
"""


@pytest.fixture(autouse=True)
def _names(monkeypatch):
    """Scripts here also have these. `pause` waits for the test to answer with a line."""
    monkeypatch.setattr(machines, "PRELUDE", machines.PRELUDE + NAMES)
