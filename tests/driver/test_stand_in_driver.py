"""The parts of the stand-in driver that no test of gpuprobe itself goes through."""

import json
import subprocess
import sys

import pytest

import stand_in_driver
from machines import MIB


@pytest.fixture
def launch(machine):
    """Runs the launcher, which must put a machine of its own in place of the test's."""
    machine.real_bindings()

    def run(*arguments):
        command = [sys.executable, stand_in_driver.HERE, *arguments]
        return subprocess.run(command, capture_output=True, text=True, cwd=machine.folder, timeout=120)

    return run


def test_the_launcher_gives_the_gpus_and_quirks_and_counts_calls(launch, machine):
    options = "--memory=2048,4096,8192", "--quirk=lost=1", "--calls=calls.json"
    result = launch(*options, "--", sys.executable, machine.programs / "totals.py")
    assert json.loads(result.stdout) == [2048 * MIB, 8192 * MIB]
    assert json.loads((machine.folder / "calls.json").read_text())["nvmlInitWithFlags"] == 1


def test_the_launcher_gives_the_commands_status(launch):
    assert launch("--", "sh", "-c", "exit 7").returncode == 7


@pytest.mark.parametrize("quirk", ["nonsense", "mig", "lost=1", "slow", "slow=fast", "no_power=1"])
def test_the_launcher_refuses_a_bad_quirk(launch, quirk):
    result = launch(f"--quirk={quirk}", "--", "true")
    assert result.returncode == 2
    assert quirk.partition("=")[0] in result.stderr.splitlines()[-1]


def test_cupy_has_devices_streams_both_pools_and_its_own_error(machine):
    machine.real_cupy("2x24GiB")
    assert machine.value("cupy_calls.py::second_gpu") == {
        "device": 1,
        "taken": 100,
        "runs out": True,
        "async": 64,
        "async runs out": True,
    }
