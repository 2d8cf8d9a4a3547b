import json
import os
import subprocess
import sys
import textwrap
from importlib.util import find_spec

import pytest

from lightning_callback.logs import IMPORTS
from machines import PRELUDE, TESTS

collect_ignore_glob = [] if find_spec("lightning") else ["*"]


@pytest.fixture(scope="module")
def server():
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(TESTS), *sys.path])}
    command = [sys.executable, "-m", "lightning_callback.server"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment
    ) as process:
        yield process


@pytest.fixture(autouse=True)
def _training_module(machine, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(TESTS), prepend=os.pathsep)
    monkeypatch.setenv("MASTER_ADDR", "127.0.0.1")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")


@pytest.fixture
def job(machine, server):
    """Runs a script, which has the names of training.py, in a process that has Lightning loaded."""

    def run(code, status=0):
        script = machine.folder / "job.py"
        script.write_text(PRELUDE + textwrap.dedent(IMPORTS) + textwrap.dedent(code), encoding="utf-8")
        print(json.dumps([str(script), dict(os.environ)]), file=server.stdin, flush=True)
        code = int(server.stdout.readline())
        out, err = (script.with_suffix(suffix).read_text("utf-8") for suffix in (".py.out", ".py.err"))
        assert code == status, err
        return subprocess.CompletedProcess(script, code, out, err)

    return run
