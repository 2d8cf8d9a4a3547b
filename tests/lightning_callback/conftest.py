import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from machines import TESTS

collect_ignore_glob = [] if find_spec("lightning") else ["*"]


@pytest.fixture(scope="session")
def server():
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(TESTS), *sys.path])}
    command = [sys.executable, Path(__file__).parent / "programs/server.py"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment
    ) as process:
        yield process


@pytest.fixture(autouse=True)
def _ranks_on_loopback(machine, monkeypatch):
    monkeypatch.setenv("MASTER_ADDR", "127.0.0.1")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")


@pytest.fixture
def job(machine, server):
    """Like `machine.run("topic.py::function", ...)`, in a fork of a process that has Lightning loaded.

    The fork cannot load another driver, so this is for the simulator only. It must end with `status`.
    """

    def run(program, *arguments, status=0):
        file, function = program.split("::")
        call = [str(machine.programs / file), function, *map(json.dumps, arguments)]
        print(json.dumps([call, str(machine.folder), dict(os.environ)]), file=server.stdin, flush=True)
        code = int(server.stdout.readline())
        out, err = ((machine.folder / name).read_text("utf-8") for name in ("job.out", "job.err"))
        assert code == status, err
        return subprocess.CompletedProcess(program, code, out, err)

    return run
