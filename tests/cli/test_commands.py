import json
import os
import pty
import signal
import subprocess
import sys

import pytest

from cli.commands import GPUPROBE, gpuprobe, read_until, started
from gpuprobe import read, sharing
from machines import GIB, wait_until
from reports.written import Written
from sharing.jobs import Job

COMMANDS = ["status", "run", "select", "attach", "hold", "doctor"]


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_examples(command):
    assert f"gpuprobe {command}" in gpuprobe(command, "--help").stdout.partition("Examples:")[2]


def test_help_imports_nothing_heavy():
    imports = gpuprobe("--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "click" in imports
    assert not [name for name in ("rich", "psutil", "pynvml", "gpuprobe.sharing") if f" {name}\n" in imports]


@pytest.mark.parametrize(("words", "expected"), [("st", "status"), ("run --order ra", "random")])
def test_the_shell_can_complete(words, expected):
    asking = {"_GPUPROBE_COMPLETE": "bash_complete", "COMP_WORDS": f"gpuprobe {words}"}
    asking["COMP_CWORD"] = str(len(words.split()))
    assert gpuprobe(env=os.environ | asking).stdout == f"plain,{expected}\n"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("hold 8", "no unit"),
        ("hold", "--leave"),
        ("hold 1GiB --device 3", "'3' does not name one GPU"),
        ("hold 1TiB --wait forever", "never"),
        ("hold 1GiB --for later", "not a duration"),
        ("hold 1GiB --load 200", "--load"),
        ("select 2 --wait forever", "never"),
        ("select --max-load high", "--max-load"),
        ("select --fre 1GiB", "--free"),
        ("run --select two -- true", "count"),
        ("run --free 1,5GB -- true", "comma"),
        ("run --wait 1h -o /dev/null/run.jsonl -- true", "cannot write"),
        ("run --wait forever -- no-such-program", "no such program"),
        ("run", "COMMAND"),
        ("attach 2147483000", "no process"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(machine, arguments, cause):
    result = gpuprobe(*arguments.split())
    assert result.returncode > 0
    assert result.stdout == ""
    (line,) = result.stderr.splitlines()
    assert cause in line
    assert sharing.leases() == sharing.queue() == []


@pytest.mark.parametrize("redirection", [">/dev/full", ">&-"])
@pytest.mark.parametrize("arguments", ["report r.jsonl", "report r.jsonl --json -", "status", "select"])
def test_an_output_that_cannot_be_written_gets_one_line(machine, arguments, redirection):
    Written(machine.folder / "r.jsonl").finish(1)
    command = ["sh", "-c", f'exec "$@" {arguments} {redirection}', "sh", *GPUPROBE]
    result = subprocess.run(command, capture_output=True, text=True, cwd=machine.folder)
    (line,) = (line for line in result.stderr.splitlines() if "simulated" not in line)
    assert (result.returncode, "cannot write to standard output" in line) == (1, True)


def test_status_shows_gpus_processes_leases_and_the_queue(machine):
    machine.cards("2x24GiB")
    holder, waiter = Job(machine), Job(machine)
    holder("open('/proc/self/comm', 'wb', 0).write(b'[red]\\x1b[2J:x:')")
    holder("hold('8GiB', device=1, label='[bold]mine')")
    waiter.send("select(2, wait=600)")
    wait_until(sharing.queue)

    state = json.loads(gpuprobe("status", "--json").stdout)
    assert state["simulated"]
    assert [device["used_bytes"] for device in state["devices"]] == [0, 8.5 * GIB]
    assert [process["pid"] for process in state["devices"][1]["processes"]] == [holder.pid]
    assert [(lease["kind"], lease["held_bytes"]) for lease in state["leases"]] == [("hold", 8 * GIB)]
    assert [(entry["pid"], entry["count"]) for entry in state["queue"]] == [(waiter.pid, 2)]
    assert state["leases"][0].keys() ^ state["queue"][0].keys() == {"held_bytes", "count", "stopped"}

    text = gpuprobe("status").stdout
    for part in ("8.50 GiB", "8.00 GiB  hold", r"[red]\x1b[2J:x:: [bold]mine", "2 x whole", "simulated"):
        assert part in text
    assert "\x1b" not in text


def test_status_watches_until_ctrl_c(machine):
    with started("status", "--watch", "--json") as process:
        assert json.loads(process.stdout.readline())["devices"][0]["used_bytes"] == 0
        machine.neighbour("1GiB")
        wait_until(lambda: json.loads(process.stdout.readline())["devices"][0]["used_bytes"])
        process.send_signal(signal.SIGINT)
        assert process.wait() == 0


def test_select_prints_a_value_and_takes_no_lease(machine):
    machine.cards("3x24GiB")
    machine.neighbour("1GiB", device=1)
    result = gpuprobe("select", "all")
    assert (result.stdout, result.stderr) == ("0,2\n", "gpuprobe: these GPUs are simulated\n")
    assert gpuprobe("select", "--free", "1 gb", "--exclude", "0", "--exclude", "2").stdout == "1\n"


def test_select_prints_uuids_where_numbers_depend_on_the_order(machine):
    machine.cards("24GiB,80GiB")
    assert gpuprobe("select").stdout.startswith("GPU-")
    assert gpuprobe("select", env=os.environ | {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}).stdout == "1\n"


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_hold_numbers_gpus_as_status_does_and_ends_cleanly(machine, ending):
    machine.cards("3x24GiB")
    narrowed = os.environ | {"CUDA_VISIBLE_DEVICES": "2,1"}
    assert "outside CUDA_VISIBLE_DEVICES" in gpuprobe("hold", "1GiB", "--device", "0", env=narrowed).stderr
    with started("hold", "8", "GiB", "--device", "1", env=narrowed) as process:
        assert process.stderr.readline() == "gpuprobe: holding 8.00 GiB on simulated GPU 1 for 1h 00m\n"
        assert Job(machine)("[gpu(index).used for index in range(3)]") == [0, 8.5 * GIB, 0]
        process.send_signal(ending)
        assert process.wait() == 0
    assert list((machine.folder / "leases").iterdir()) == []


def test_hold_takes_all_gpus_or_none_and_lets_go_in_time(machine):
    machine.cards("2x24GiB")
    machine.neighbour("20GiB", device=1)
    assert gpuprobe("hold", "8GiB", "--device", "0,1").returncode == 1
    result = gpuprobe("hold", "1GiB", "--device", "all", "--for", "50ms")
    assert (result.returncode, result.stderr.count("1.00 GiB")) == (0, 4)


def test_a_forced_leave_keeps_gathering(machine):
    neighbour, observer = machine.neighbour("8GiB"), Job(machine)
    assert "--force" in gpuprobe("hold", "--leave", "1GiB").stderr
    with started("hold", "--leave", "1GiB", "--force") as process:
        assert "holding 14.00 GiB" in process.stderr.readline()
        neighbour.kill()
        wait_until(lambda: [lease.held for lease in sharing.leases()] == [22.5 * GIB])
        assert observer("gpu().free") == GIB


def test_waiting_is_a_live_line_on_a_terminal_and_plain_in_a_log(machine, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    Job(machine)("select()")
    logged = gpuprobe("select", "--wait", "600ms").stderr.splitlines()
    assert logged[0].startswith("gpuprobe: waiting for 1 idle simulated GPU: GPU 0 is leased by")
    assert len(logged) == 2

    terminal, device = pty.openpty()
    with started("select", "--wait", "forever", stderr=device) as process:
        shown = read_until(terminal, ".0 s for")
        process.send_signal(signal.SIGINT)
        assert process.wait() == -signal.SIGINT
    os.close(terminal)
    os.close(device)
    assert shown.count("\r") > 1
    assert "\n" not in shown
    assert sharing.queue() == []


def test_attach_records_a_job_until_it_ends(machine):
    job, path = Job(machine), machine.folder / "job.jsonl"
    job("block = allocate('1GiB')")
    with started("attach", job.pid, "-o", path) as process:
        assert "simulated" in process.stderr.readline()
        job.process.stdin.close()
        assert "1.50 GiB" in process.stderr.read()
        assert process.wait() == 0
    assert read(path).usage.footprint == 1.5 * GIB


@pytest.mark.parametrize("real_bindings", [False, True])
def test_doctor_measures_known_allocations(machine, monkeypatch, real_bindings):
    if real_bindings:
        machine.real_bindings()
        monkeypatch.setenv("XDG_CACHE_HOME", str(machine.folder / "cache"))  # no context size is known yet
    result = gpuprobe("doctor")
    rows = [" ".join(line.split()) for line in result.stdout.splitlines()]
    assert result.returncode == 0
    assert ("driver simulated" in rows) == (not real_bindings)
    assert "kept 256 MiB 256 MiB exact" in rows
    assert "added by a hold 0 MiB 0 MiB exact" in rows


def test_off_linux_it_says_what_it_lacks(machine):
    result = subprocess.run(
        [sys.executable, machine.programs / "status_off_linux.py"], capture_output=True, text=True
    )
    assert (result.returncode, "needs Linux" in result.stderr) == (1, True)


def test_status_redraws_on_a_terminal_and_restores_the_cursor(machine, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    terminal, device = pty.openpty()
    with started("status", "--watch", stdout=device) as process:
        read_until(terminal, "simulated")
        machine.neighbour("1GiB")
        read_until(terminal, "1.50")
        process.send_signal(signal.SIGINT)
        read_until(terminal, "\x1b[?25h")
        assert process.wait() == 0
    os.close(terminal)
    os.close(device)
