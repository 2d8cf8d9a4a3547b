"""The controller's part of `--gpu-schedule`: how many workers, and who runs what."""

import statistics
from collections.abc import Generator, Sequence
from functools import cached_property
from typing import Any

import msgspec
import pytest

import gpuprobe
from pytest_gpuprobe import gpus
from pytest_gpuprobe.options import Settings
from pytest_gpuprobe.scheduling.history import History
from pytest_gpuprobe.scheduling.planning import plan

_CONTEXTS_SHARE = 4
"""With no sizes known, `-n auto` gives contexts a quarter of the free memory."""
_SHORTEST_TEST = 0.001


class Scheduling:
    """Answers xdist's hooks from the history and the GPUs' free memory."""

    def __init__(self, config: pytest.Config, settings: Settings, spread: Sequence[str]) -> None:
        """`spread` has the GPUs that workers are spread over, if any were selected."""
        self._config, self._settings, self._spread = config, settings, spread

    @cached_property
    def _history(self) -> History:
        """The last run knows best; a baseline serves where there has been none, as in CI."""
        return History(sizes=self._baseline_sizes()).updated(History.load(self._config))

    def _baseline_sizes(self) -> dict[str, int]:
        if not self._settings.baseline or not gpus.visible():
            return {}
        from pytest_gpuprobe.checks.baseline_file import BaselineFile

        try:
            return BaselineFile(self._settings.baseline).read().get(gpus.visible()[0].name, {})
        except gpuprobe.GPUProbeError:  # the baseline check reports it
            return {}

    def _free_memory(self) -> list[int]:
        """The free bytes of each GPU that is some worker's first."""
        uuids = self._spread or [gpu.uuid for gpu in gpus.visible()[:1]]
        return [device.free for device in gpus.snapshot(uuids).values() if device.free is not None]

    @pytest.hookimpl(wrapper=True, optionalhook=True)
    def pytest_xdist_auto_num_workers(self) -> Generator[None, int, int]:
        """Lower `-n auto` to as many workers as the GPUs have room for."""
        workers = yield
        history, free = self._history, self._free_memory()
        if not free:
            return workers
        per_gpu = history.most_workers(history.sizes, min(free))
        if per_gpu is None:
            per_gpu = max(1, min(free) // _CONTEXTS_SHARE // history.context)
        return min(workers, per_gpu * len(free))

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        """Give a worker the history."""
        node.workerinput["gpuprobe_history"] = msgspec.to_builtins(self._history)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_make_scheduler(self, config: pytest.Config, log: Any) -> object:
        """Replace xdist's default distribution. The others promise which tests stay together."""
        if config.option.dist != "load" or not self._history.seconds:
            return None
        from pytest_gpuprobe.scheduling.xdist import PlannedScheduling

        return PlannedScheduling(config, log, self._plan)

    def _plan(self, nodeids: Sequence[str], workers: int) -> tuple[list[float], list[list[int]]]:
        history, free = self._history, self._free_memory()
        usual = statistics.median(history.seconds.values())
        seconds = [max(_SHORTEST_TEST, history.seconds.get(nodeid, usual)) for nodeid in nodeids]
        sizes = [0] * len(nodeids)
        if free:
            sizes = [history.size(nodeid) for nodeid in nodeids]
            if per_gpu := history.most_workers(nodeids, min(free)):
                workers = min(workers, per_gpu * len(free))
        room = max(1, sum(free) - workers * history.context)
        return seconds, plan(seconds, sizes, workers, room)

    def pytest_report_header(self, config: pytest.Config) -> list[str]:
        """Say so if there is nothing to schedule."""
        if config.pluginmanager.has_plugin("dsession"):
            return []
        return ["gpuprobe: --gpu-schedule needs xdist's -n; this run only learns the tests' sizes"]
