"""Two ranks on the CPU, talking over loopback. They share one GPU, and validate unequally many batches."""

import re
import socket
import subprocess
import sys

import gpuprobe
from lightning_callback.logs import curves, peaks, rows
from machines import MIB, TESTS

FIT = {"sanity_check": 150, "train": 250, "validate": 950}


def check_fit(folder, printed):
    assert {stage: peaks(folder)[stage] for stage in FIT} == FIT
    assert {stage: peaks(folder / "rank1")[stage] - 1000 for stage in FIT} == FIT
    assert list(curves(folder / "rank1")["gpu/train/peak_mib"]) == list(curves(folder)["loss"]) == [1, 3]
    for rank in (0, 1):
        (path,) = folder.glob(f"gpuprobe-rank{rank}-fit-*.jsonl")
        assert gpuprobe.read(path).stages["train"].peak == (250 + 1000 * rank) * MIB
        assert len(list(folder.glob(f"timeline/rank{rank}-fit-*/events*"))) == 1
    assert printed.count("gpuprobe: fit") == 1
    assert rows(printed)["train"][0] == "1.22 GiB (rank 1)"


def test_ddp_where_rank_1_is_a_child_of_rank_0_also_for_a_later_trainer(machine, tmp_path):
    result = machine.run("ranks.py::ddp_twice")
    check_fit(tmp_path / "logs/version_0", result.stderr)
    assert peaks(tmp_path / "logs/version_1") == {"test": 300}
    assert peaks(tmp_path / "logs/version_1/rank1") == {"test": 3072 + 1300}


def test_ddp_spawn_and_a_rank_that_raises_under_it(machine, tmp_path):
    result = machine.run("ranks.py::spawn_and_fail")
    first, second = result.stderr.split("== failing")
    check_fit(tmp_path / "logs/version_0", first)
    assert "1.22 GiB (rank 1)" in second
    assert "cut short" in second
    assert curves(tmp_path / "logs/version_1/rank1")["gpu/train/peak_mib"] == {1: 1250, 2: 1250}
    assert "KeyError: 'mine'" in result.stdout


def test_torchrun_as_two_nodes(machine, tmp_path):
    program = [TESTS / "call_program.py", machine.programs / "ranks.py", "one_of_two_nodes"]
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--nproc-per-node=1"]
    command += ["--master-addr=127.0.0.1", f"--master-port={port}"]
    nodes = [
        subprocess.Popen(
            [*command, f"--node-rank={rank}", *program], cwd=tmp_path, stderr=subprocess.PIPE, text=True
        )
        for rank in (0, 1)
    ]
    try:
        printed = "".join(node.communicate(timeout=180)[1] for node in nodes)
    finally:
        for node in nodes:
            node.terminate()
    assert [node.returncode for node in nodes] == [0, 0], printed
    check_fit(tmp_path / "logs/version_0", printed)


def test_a_rank_without_a_driver_holds_nobody_up(job, tmp_path):
    result = job("ranks.py::blind_rank_0")
    assert peaks(tmp_path / "logs/version_0") == {}
    assert peaks(tmp_path / "logs/version_0/rank1") == {"train": 200}
    assert rows(result.stderr)["train"][0] == "200 MiB (rank 1)"
    assert "gpuprobe: fit (simulated)" in result.stderr
    assert re.search(r"^n/a: .* \(rank 0\)$", result.stderr, re.MULTILINE)


def test_a_failing_worker_saves_its_loggers_and_does_not_wait_for_a_stuck_one(job, tmp_path):
    result = job("ranks.py::failing_worker_with_stuck_logger", status=1)
    assert "KeyError: 'mine'" in result.stderr
    assert rows(result.stderr)["train"][0] == "200 MiB"
    assert "gpu/train/peak_mib" in (tmp_path / "csv/version_0/metrics.csv").read_text()


def test_rank_0_does_not_wait_long_for_a_rank_that_is_far_behind(job):
    result = job("ranks.py::late_rank_1")
    assert rows(result.stderr)["test"][0] == "300 MiB (rank 0)"
    assert "this covers rank 0 only, of 2" in result.stderr
