import fcntl
import os
import pty
import signal
import termios

import pytest

from cli.commands import GPUPROBE, gpuprobe, program, read_until, started
from gpuprobe import read, sharing
from machines import GIB, wait_until
from sharing.jobs import Job


def test_input_output_arguments_and_status_are_the_commands_own(machine):
    script = 'cat; echo "$@"; echo oops >&2; exit 3'
    result = gpuprobe("run", "sh", "-c", script, "sh", "--select", "--", "-o", input="typed\n")
    assert (result.stdout, result.returncode) == ("typed\n--select -- -o\n", 3)
    assert result.stderr.startswith("oops\n")
    assert "simulated" in result.stderr


def test_it_records_the_command_and_its_stages(machine):
    path = machine.folder / "run.jsonl"
    result = gpuprobe("run", "-o", path, *program("loads_in_a_stage.py"))
    assert "load" in result.stderr
    assert read(path).usage.footprint == 2.5 * GIB
    assert read(path).stages["load"].added == 2 * GIB


def test_it_waits_for_a_gpu_and_shows_the_command_only_that(machine):
    machine.cards("2x24GiB")
    machine.neighbour(0, device=0)
    holder = Job(machine)
    holder("select()")
    assert gpuprobe("run", "--select", "1", "true").returncode == 125
    with started("run", "--wait", "10m", "sh", "-c", "echo $CUDA_VISIBLE_DEVICES") as process:
        assert "waiting" in process.stderr.readline()
        holder.kill()
        assert process.communicate()[0] == "1\n"
    assert list((machine.folder / "leases").iterdir()) == []


def test_killing_it_does_not_free_the_gpu_of_a_job_that_still_runs(machine):
    with started("run", "--select", "1", *program("selects_when_told.py")) as process:
        process.stdout.readline()
        process.kill()
        process.wait()
        assert "is leased by" in Job(machine).error("select()")
        print(file=process.stdin, flush=True)
        assert process.stdout.readline().startswith("GPU 0")
        print(file=process.stdin, flush=True)
        assert wait_until(lambda: sharing.leases() == [])


def test_runs_inside_a_run_wait_for_each_other(machine):
    inner = " ".join(
        [*GPUPROBE, "run --select 1 --wait 2m -- sh -c 'mkdir in && sleep 0.3 && rmdir in && echo ok'"]
    )
    result = gpuprobe("run", "--select", "1", "sh", "-c", f"{inner} & {inner}; wait", cwd=machine.folder)
    assert result.stdout == "ok\nok\n"


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_each_signal_reaches_the_command_once(machine, send):
    with started("run", *program("counts_signals.py")) as process:
        for number in (signal.SIGINT, signal.SIGTERM):
            process.stdout.readline()
            send(process.pid, number)
        process.stdout.readline()
        os.kill(process.pid, signal.SIGUSR1)
        assert process.communicate()[0].splitlines()[-1] == "all: SIGINT SIGTERM SIGUSR1 end"
        assert process.returncode == 7


def test_the_command_has_the_terminal_and_gets_one_ctrl_c(machine):
    terminal, device = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), device)
    with started(
        "run",
        *program("counts_signals.py", "ask"),
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY),
        **streams,
    ) as process:
        read_until(terminal, "name?")
        os.write(terminal, b"Ada\n")
        assert "hello Ada" in read_until(terminal, "ready")
        os.write(terminal, b"\x03")
        read_until(terminal, "SIGINT")
        os.kill(process.pid, signal.SIGUSR1)
        assert "all: SIGINT SIGUSR1 end" in read_until(terminal, "end")
        assert process.wait() == 7
    os.close(terminal)
    os.close(device)


@pytest.mark.parametrize("name", ["INT", "KILL"])
def test_a_command_that_dies_of_a_signal_takes_it_along(machine, name):
    assert gpuprobe("run", "sh", "-c", f"kill -{name} $$").returncode == -getattr(signal, f"SIG{name}")


def test_what_nohup_ignores_stays_ignored(machine):
    result = gpuprobe("run", "sh", "-c", "kill -HUP $$", preexec_fn=lambda: signal.signal(1, signal.SIG_IGN))
    assert result.returncode == 0


def test_scripts_run_as_in_a_shell(machine):
    script = machine.folder / "no_shebang"
    script.write_text("echo $1")
    assert gpuprobe("run", script).returncode == 126
    script.chmod(0o755)
    assert gpuprobe("run", script, "word").stdout == "word\n"


def test_a_full_standard_error_does_not_change_the_status(machine):
    with open("/dev/full", "w") as full, started("run", "--select", "1", "true", stderr=full) as process:
        assert process.wait() == 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_skips_the_summary_and_keeps_the_recording_and_the_status(machine, number):
    path = machine.folder / "run.jsonl"
    with started("run", "-o", path, *program("fills_standard_error.py", int(number))) as process:
        process.stdout.readline()
        wait_until(lambda: process.send_signal(number) or process.poll() is not None)
        assert process.returncode == 7
    assert all(span.finished for span in read(path).spans)


def test_a_command_that_is_not_executable_leaves_the_earlier_recording(machine):
    path, script = machine.folder / "run.jsonl", machine.folder / "script"
    gpuprobe("run", "-o", path, "true")
    earlier = path.read_bytes()
    script.touch()
    assert gpuprobe("run", "-o", path, script).returncode == 126
    assert path.read_bytes() == earlier


def test_with_no_readings_the_summary_does_not_deny_the_gpus(machine):
    machine.real_bindings(init_error=True)
    assert " on unknown GPUs\n" in gpuprobe("run", "true").stderr


def test_a_file_that_is_no_recording_is_refused_before_the_queue(machine):
    path = machine.folder / "notes.txt"
    path.write_text("mine")
    machine.neighbour("1GiB")
    result = gpuprobe("run", "--wait", "forever", "-o", path, "true")
    assert (result.returncode, "not a gpuprobe recording" in result.stderr) == (125, True)
    assert path.read_text() == "mine"
