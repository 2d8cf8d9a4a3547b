"""`--gpu-select`, and the choice that plain `--gpu-report` makes. Both come before any conftest.py."""

import math
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any

import pytest

import gpuprobe
from gpuprobe import driver, printable, sharing
from pytest_gpuprobe.options import Settings

_REMIND_EVERY = 30


class Selection:
    def __init__(
        self, variables: Mapping[str, str], header: str | None = None, spread: Sequence[str] = ()
    ) -> None:
        """Workers get the `variables`, and are spread over the cards in `spread`."""
        self._variables, self._header, self.spread = variables, header, list(spread)

    def pytest_report_header(self) -> list[str]:
        note = " (simulated)" * driver.simulated()
        return [printable(f"gpuprobe: {self._header}{note}")] if self._header else []

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self, specs: Sequence[Any]) -> None:
        """A crashed worker's replacement gets the same spec, and so the same card."""
        for number, spec in enumerate(spec for spec in specs if spec.popen):
            spec.env.update(self._variables)
            if self.spread:
                first = number % len(self.spread)
                spec.env.update(sharing.environment(self.spread[first:] + self.spread[:first]))


def _reminder(config: pytest.Config) -> Callable[[str], None]:
    last = -math.inf
    capture = config.pluginmanager.get_plugin("capturemanager")

    def remind(what: str) -> None:
        nonlocal last
        if time.monotonic() - last >= _REMIND_EVERY:
            last = time.monotonic()
            with capture.global_and_fixture_disabled() if capture else nullcontext():
                print(f"gpuprobe: waiting for {what}", file=sys.stderr, flush=True)

    return remind


def select(config: pytest.Config, settings: Settings, variables: Mapping[str, str]) -> Selection:
    if settings.select == "off":
        return Selection(variables)
    if settings.select or settings.select_free is not None or settings.select_wait is not None:
        query = sharing.Query(settings.select or 1, settings.select_free)
        try:
            lease = query.lease(settings.select_wait or 0, _reminder(config))
        except gpuprobe.NoFreeGPU as error:
            message = str(error).replace("`wait`", "--gpu-select-wait").replace("`free`", "--gpu-select-free")
            raise gpuprobe.NoFreeGPU(message) from None
        config.add_cleanup(lease.release)
        return Selection(variables, f"leased {lease}", [device.uuid for device in lease.devices])
    if (preference := sharing.prefer_idle() if settings.report else None) is None:
        return Selection(variables)
    config.add_cleanup(preference.lease.release)
    first = f"{preference.first.label} ({preference.first.name})"
    if preference.passed_over:
        return Selection(variables, f"{first} goes first, since {preference.passed_over}")
    return Selection(variables, f"leased {first}" if preference.lease.devices else None)
