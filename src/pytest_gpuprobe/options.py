"""The options and ini keys, checked and parsed."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from gpuprobe import InvalidValue, parse_duration, parse_size
from pytest_gpuprobe.plugin import given

_OFF = ("off", "no", "none", "false")


@dataclass(frozen=True)
class Settings:
    report: bool = False
    report_top: int = 10
    report_json: Path | None = None
    report_html: Path | None = None
    report_recording: Path | None = None
    select: str | None = None
    select_free: int | None = None
    select_wait: float | None = None
    leaks: str | None = None
    baseline: Path | None = None
    baseline_update: bool = False
    baseline_percent: float = 10
    baseline_slack: int = 128 * 2**20
    schedule: bool = False
    limit: int | None = None
    needs_wait: float = 300

    @property
    def measures(self) -> bool:
        return bool(self.report or self.leaks or self.baseline or self.schedule or self.limit is not None)


def _count(text: str) -> int:
    if not text.isdecimal():
        raise InvalidValue(f"{text!r} is not a whole number; write 10, or 0 for all")
    return int(text)


def _percent(text: str) -> float:
    try:
        percent = float(text.removesuffix("%"))
    except ValueError:
        percent = math.nan
    if not 0 <= percent < math.inf:
        raise InvalidValue(f"{text!r} is not a percentage; write 10 or 12.5")
    return percent


def _select(text: str) -> str:
    if text.lower() in _OFF:
        return "off"
    if text.lower() != "all" and not (text.isdecimal() and int(text)):
        raise InvalidValue(f"{text!r} is not a number of GPUs; write 1 or more, all, or off")
    return text.lower()


def _leaks(text: str) -> str | None:
    if text.lower() not in ("warn", "fail", *_OFF):
        raise InvalidValue(f"{text!r} is not a choice; write warn, fail or off")
    return None if text.lower() in _OFF else text.lower()


def _path(text: str) -> Path:
    if not text:
        raise InvalidValue("the path is empty; give a file's name")
    return Path(os.path.expanduser(text))


_PARSERS: dict[str, Callable[[str], Any]] = {
    "report": bool,
    "report_top": _count,
    "report_json": _path,
    "report_html": _path,
    "report_recording": _path,
    "select": _select,
    "select_free": parse_size,
    "select_wait": parse_duration,
    "leaks": _leaks,
    "baseline": _path,
    "baseline_update": bool,
    "baseline_percent": _percent,
    "baseline_slack": parse_size,
    "schedule": bool,
    "limit": lambda text: None if text.lower() in _OFF else parse_size(text),
    "needs_wait": parse_duration,
}


def read(config: pytest.Config) -> Settings:
    """A path is relative to the working directory in an option, and to the root directory in an ini key."""
    values: dict[str, Any] = {}
    for key, (text, is_option) in given(config).items():
        name = key.removeprefix("gpu_")
        try:
            value = _PARSERS[name](text.strip("\"'"))
        except InvalidValue as error:
            raise pytest.UsageError(
                f"{'--' + key.replace('_', '-') if is_option else key}: {error}"
            ) from None
        if isinstance(value, Path):
            value = (config.invocation_params.dir if is_option else config.rootpath) / value
        values[name] = value
        if name.startswith("report_") and (is_option or name != "report_top"):
            values["report"] = True
    paths = [os.path.realpath(value) for value in values.values() if isinstance(value, Path)]
    if twice := [path for path in paths if paths.count(path) > 1]:
        raise pytest.UsageError(f"two GPU options name {twice[0]}; give each a file of its own")
    if values.get("baseline_update") and "baseline" not in values:
        raise pytest.UsageError("--gpu-baseline-update needs a file to write; add --gpu-baseline=PATH")
    return Settings(**values)
