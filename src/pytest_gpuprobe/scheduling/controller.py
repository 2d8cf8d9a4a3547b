"""The controller's part of `--gpu-schedule`: how many workers, and who runs what."""

import statistics
from collections.abc import Generator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import pytest

import gpuprobe
from gpuprobe import driver
from pytest_gpuprobe import gpus, options
from pytest_gpuprobe.scheduling.history import History
from pytest_gpuprobe.scheduling.planning import plan

_CONTEXTS_SHARE = 4
"""With no sizes known, `-n auto` gives contexts a quarter of the free memory."""


class Scheduling:
    def __init__(self, config: pytest.Config, spread: Sequence[str]) -> None:
        """`spread` has the cards that workers are spread over, if any were selected."""
        self._config, self._settings, self._spread = config, options.read(config), spread

    @cached_property
    def _history(self) -> History:
        """The last run knows best; a baseline serves where there has been none, as in CI."""
        sizes: dict[str, int] = {}
        if self._settings.baseline and (visible := gpus.visible()):
            from pytest_gpuprobe.checks.baseline import BaselineFile

            with suppress(gpuprobe.GPUProbeError):  # the baseline check reports it
                sizes = BaselineFile(self._settings.baseline).read().get(visible[0].name, {})
        return History(sizes).updated(History.load(self._config))

    def _free_memory(self) -> list[int]:
        """Of each card that is some worker's first."""
        uuids = self._spread or [card.uuid for card in gpus.visible()[:1]]
        with suppress(gpuprobe.DriverError):
            devices = driver.devices(timeout=gpus.DRIVER_WAIT) if uuids else []
            return [device.free for device in devices if device.uuid in uuids and device.free is not None]
        return []

    @pytest.hookimpl(wrapper=True, optionalhook=True)
    def pytest_xdist_auto_num_workers(self) -> Generator[None, int, int]:
        workers = yield
        history, free = self._history, self._free_memory()
        if not free:
            return workers
        most = history.most_workers(history.sizes, min(free))
        return min(workers, (most or max(1, min(free) // _CONTEXTS_SHARE // history.context)) * len(free))

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["gpuprobe_history"] = vars(self._history)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_make_scheduler(self, config: pytest.Config, log: Any) -> object:
        """The other ways of distributing promise which tests stay together, so they are left alone."""
        if config.option.dist != "load" or not self._history.seconds:
            return None
        from pytest_gpuprobe.scheduling.xdist import LaneScheduling

        return LaneScheduling(config, log, self._plan)

    def _plan(self, nodeids: Sequence[str], workers: int) -> tuple[list[float], list[list[int]]]:
        history, free = self._history, self._free_memory()
        if free and (most := history.most_workers(nodeids, min(free))):
            workers = min(workers, most * len(free))
        usual = statistics.median(history.seconds.values())
        seconds = [max(0.001, history.seconds.get(nodeid, usual)) for nodeid in nodeids]
        sizes = [history.size(nodeid) if free else 0 for nodeid in nodeids]
        return seconds, plan(seconds, sizes, workers, max(1, sum(free) - workers * history.context))

    def pytest_report_header(self, config: pytest.Config) -> list[str]:
        if config.pluginmanager.has_plugin("dsession"):
            return []
        return ["gpuprobe: --gpu-schedule needs xdist's -n; this run only learns the tests' sizes"]
