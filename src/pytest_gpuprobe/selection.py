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


class GpuSelection:
    """Names the selected GPUs in pytest's header, and passes them on to xdist's workers."""

    def __init__(
        self, variables: Mapping[str, str], header: str | None = None, spread: Sequence[str] = ()
    ) -> None:
        """Workers get the environment `variables`, and are spread over the GPUs in `spread`."""
        self._variables, self._header = variables, header
        self.spread = list(spread)

    def pytest_report_header(self) -> list[str]:
        """Say which GPUs were selected."""
        if not self._header:
            return []
        note = " (simulated)" if driver.simulated() else ""
        return [printable(f"gpuprobe: {self._header}{note}")]

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self, specs: Sequence[Any]) -> None:
        """Give each local worker its first GPU. A crashed worker's replacement gets the same spec."""
        for number, spec in enumerate(spec for spec in specs if spec.popen):
            spec.env.update(self._variables)
            if self.spread:
                first = number % len(self.spread)
                spec.env.update(sharing.environment(self.spread[first:] + self.spread[:first]))


def select(config: pytest.Config, settings: Settings, variables: Mapping[str, str]) -> GpuSelection:
    """Select GPUs as the settings say, until pytest ends. `variables` are for xdist's workers."""
    if settings.select == "off":
        return GpuSelection(variables)
    if settings.select or settings.select_free is not None or settings.select_wait is not None:
        lease = _lease(config, settings)
        return GpuSelection(variables, f"leased {lease}", [device.uuid for device in lease.devices])
    if settings.report:
        return GpuSelection(variables, _prefer_idle(config))
    return GpuSelection(variables)


def _lease(config: pytest.Config, settings: Settings) -> sharing.Lease:
    query = sharing.Query(settings.select or 1, settings.select_free)
    try:
        lease = query.lease(settings.select_wait or 0, _reminder(config))
    except gpuprobe.NoFreeGPU as error:
        message = str(error).replace("`wait`", "--gpu-select-wait").replace("`free`", "--gpu-select-free")
        raise gpuprobe.NoFreeGPU(message) from None
    config.add_cleanup(lease.release)
    return lease


def _prefer_idle(config: pytest.Config) -> str | None:
    """Put an idle GPU first. Returns what the header should say of it."""
    preference = sharing.prefer_idle()
    if preference is None:
        return None
    config.add_cleanup(preference.lease.release)
    first = f"{preference.first.label} ({preference.first.name})"
    if preference.passed_over:
        return f"{first} goes first, since {preference.passed_over}"
    return f"leased {first}" if preference.lease.devices else None


def _reminder(config: pytest.Config) -> Callable[[str], None]:
    """Tells the user now and then what the run is waiting for, past pytest's capture."""
    last = -math.inf
    capture = config.pluginmanager.get_plugin("capturemanager")

    def remind(what: str) -> None:
        nonlocal last
        if time.monotonic() - last >= _REMIND_EVERY:
            last = time.monotonic()
            with capture.global_and_fixture_disabled() if capture else nullcontext():
                print(f"gpuprobe: waiting for {what}", file=sys.stderr, flush=True)

    return remind
