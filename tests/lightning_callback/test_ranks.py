"""Two ranks on the CPU, talking over loopback. They share one card, and validate unequally many batches."""

import re
import socket
import subprocess
import sys
import textwrap

import gpuprobe
from lightning_callback.logs import IMPORTS, curves, peaks, rows
from machines import MIB, PRELUDE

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
    result = machine.run(
        IMPORTS
        + """
        two_ranks(strategy="ddp", devices=2).fit(Ranked(), data(4))
        kept = gpuprobe.testing.allocate(3 * 2**30 if os.environ["LOCAL_RANK"] == "1" else 0)
        torch.distributed.barrier()
        two_ranks(strategy="ddp", devices=2).test(Ranked())
    """
    )
    check_fit(tmp_path / "logs/version_0", result.stderr)
    assert peaks(tmp_path / "logs/version_1") == {"test": 300}
    assert peaks(tmp_path / "logs/version_1/rank1") == {"test": 3072 + 1300}


def test_ddp_spawn_and_a_rank_that_raises_under_it(machine, tmp_path):
    result = machine.run(
        IMPORTS
        + """
        class Failing(Ranked):
            def on_train_batch_end(self, outputs, batch, index):
                if self.global_rank == 1 and index == 2:
                    raise KeyError("mine")
        if __name__ == "__main__":
            two_ranks(strategy="ddp_spawn", devices=2).fit(Ranked(), data(4))
            print("== failing", file=sys.stderr, flush=True)
            try:
                two_ranks(strategy="ddp_spawn", devices=2).fit(Failing(), data(9))
            except torch.multiprocessing.ProcessRaisedException as error:
                print(error)
    """
    )
    first, second = result.stderr.split("== failing")
    check_fit(tmp_path / "logs/version_0", first)
    assert "1.22 GiB (rank 1)" in second
    assert "cut short" in second
    assert curves(tmp_path / "logs/version_1/rank1")["gpu/train/peak_mib"] == {1: 1250, 2: 1250}
    assert "KeyError: 'mine'" in result.stdout


def test_torchrun_as_two_nodes(tmp_path):
    script = tmp_path / "node.py"
    script.write_text(
        PRELUDE + textwrap.dedent(IMPORTS) + "two_ranks(strategy='ddp', num_nodes=2).fit(Ranked(), data(4))"
    )
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--nproc-per-node=1"]
    command += ["--master-addr=127.0.0.1", f"--master-port={port}"]
    nodes = [
        subprocess.Popen(
            [*command, f"--node-rank={rank}", script], cwd=tmp_path, stderr=subprocess.PIPE, text=True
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
    result = job("""
        class Blinding(pl.Callback):
            def setup(self, trainer, module, stage):
                if trainer.global_rank == 0:
                    del os.environ["GPUPROBE_SIMULATE"]
                    os.environ["CUDA_VISIBLE_DEVICES"] = ""
        class Half(Model):
            def work(self, stage, index):
                if self.global_rank:
                    use(200)
        callbacks = [Blinding(), GPUProbeCallback()]
        two_ranks(strategy="ddp_fork", devices=2, callbacks=callbacks).fit(Half(), data(4))
    """)
    assert peaks(tmp_path / "logs/version_0") == {}
    assert peaks(tmp_path / "logs/version_0/rank1") == {"train": 200}
    assert rows(result.stderr)["train"][0] == "200 MiB (rank 1)"
    assert "gpuprobe: fit (simulated)" in result.stderr
    assert re.search(r"^n/a: .* \(rank 0\)$", result.stderr, re.MULTILINE)


def test_a_failing_worker_saves_its_loggers_and_does_not_wait_for_a_stuck_one(job, tmp_path):
    result = job(
        """
        class Stuck(pl.loggers.CSVLogger):
            def save(self):
                if os.path.exists("failed"):
                    time.sleep(600)
        class Failing(Model):
            def on_train_batch_end(self, *_):
                open("failed", "w").close()
                raise KeyError("mine")
        loggers = [pl.loggers.CSVLogger("csv", name=""), Stuck("stuck")]
        trainer(strategy="ddp_fork", devices=1, logger=loggers).fit(Failing(), data(4))
    """,
        status=1,
    )
    assert "KeyError: 'mine'" in result.stderr
    assert rows(result.stderr)["train"][0] == "200 MiB"
    assert "gpu/train/peak_mib" in (tmp_path / "csv/version_0/metrics.csv").read_text()


def test_rank_0_does_not_wait_long_for_a_rank_that_is_far_behind(job):
    result = job("""
        import gpuprobe_lightning.ranks
        gpuprobe_lightning.ranks._PATIENCE = 0.1
        class Late(Model):
            def on_test_end(self):
                if self.global_rank:
                    wait_for_file("rank 0 is done")
            def teardown(self, stage):
                open("rank 0 is done", "w").close()
        two_ranks(strategy="ddp_fork", devices=2).test(Late(), data(1))
    """)
    assert rows(result.stderr)["test"][0] == "300 MiB (rank 0)"
    assert "this covers rank 0 only, of 2" in result.stderr
