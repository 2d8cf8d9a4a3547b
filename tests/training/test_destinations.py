"""Loggers and other ranks that misbehave, with small fakes."""

from gpuprobe.training import ranks, tags
from gpuprobe.training.loggers import Loggers, PointLogger


class Greedy(PointLogger):
    """It empties what it is given."""

    def __init__(self):
        self.logged = []

    def place(self):
        return "greedy"

    def log_points(self, points, step):
        self.logged.append(dict(points))
        points.clear()


class StoreThatGoes:
    """It has rank 1's message, and is gone when asked for another."""

    def check(self, keys):
        if keys != ["gpuprobe/fit/1"]:
            raise RuntimeError("connection reset")
        return True

    def get(self, key):
        return b"one"

    def set(self, key, value):
        raise RuntimeError("connection reset")


def test_each_logger_gets_points_of_its_own_and_the_first_say_simulated(machine):
    first, second = Greedy(), Greedy()
    loggers = Loggers([first, second])
    for step, points in enumerate([{}, {"a": 1.0}, {"a": 2.0}]):
        loggers.log_points(points, step)
    assert first.logged == second.logged == [{"a": 1.0, tags.SIMULATED: 1.0}, {"a": 2.0}]


def test_a_rank_keeps_the_messages_that_it_has_when_the_store_goes(monkeypatch):
    monkeypatch.setattr(ranks, "_job_store", StoreThatGoes)
    first, last = (ranks.Team(rank, 3, "fit", child_ranks=(), connected=True) for rank in (0, 2))
    assert first.share("zero", wait=True) == {0: "zero", 1: "one"}
    assert last.share("two", wait=True) == {2: "two"}
