"""Parses and checks what the user gave the options."""

import math
import os
from collections.abc import Callable
from pathlib import Path

import pytest

from gpuprobe import parse_duration, parse_size
from pytest_gpuprobe.options import OPTIONS, Option, Settings

_OFF = ("off", "no", "none", "false")


def _count(text: str) -> int:
    if not text.isdecimal():
        raise ValueError(f"{text!r} is not a whole number; write 10, or 0 for all")
    return int(text)


def _percent(text: str) -> float:
    try:
        percent = float(text.removesuffix("%"))
    except ValueError:
        percent = math.nan
    if not 0 <= percent < math.inf:
        raise ValueError(f"{text!r} is not a percentage; write 10 or 12.5")
    return percent


def _size_or_off(text: str) -> int | None:
    return None if text.lower() in _OFF else parse_size(text)


def _number_of_gpus(text: str) -> str:
    if text.lower() in _OFF:
        return "off"
    is_number = text.isdecimal() and int(text) > 0
    if not is_number and text.lower() != "all":
        raise ValueError(f"{text!r} is not a number of GPUs; write 1 or more, all, or off")
    return text.lower()


def _warn_or_fail(text: str) -> str | None:
    if text.lower() in _OFF:
        return None
    if text.lower() not in ("warn", "fail"):
        raise ValueError(f"{text!r} is not a choice; write warn, fail or off")
    return text.lower()


def _path(text: str) -> Path:
    if not text:
        raise ValueError("the path is empty; give a file's name")
    return Path(os.path.expanduser(text))


_PARSERS: dict[str | None, Callable[[str], object]] = {
    None: bool,
    "N": _count,
    "N|all|off": _number_of_gpus,
    "PATH": _path,
    "PERCENT": _percent,
    "SIZE": parse_size,
    "SIZE|off": _size_or_off,
    "TIME": parse_duration,
    "warn|fail|off": _warn_or_fail,
}
"""By what an option takes."""


def read_settings(config: pytest.Config) -> Settings:
    """Parse and check every option. Raises `pytest.UsageError`."""
    settings = Settings()
    for option in OPTIONS:
        setattr(settings, option.name, _value(config, option))
    settings.report = any(_asks_for_report(config, option) for option in OPTIONS)
    _refuse_shared_files([value for value in vars(settings).values() if isinstance(value, Path)])
    if settings.baseline_update and not settings.baseline:
        raise pytest.UsageError("--gpu-baseline-update needs a file to write; add --gpu-baseline=PATH")
    return settings


def _value(config: pytest.Config, option: Option) -> object:
    text, parse = option.given(config), _PARSERS[option.takes]
    if text is None:
        return None if option.default is None else parse(option.default)
    if option.is_on_command_line(config):
        spelling, folder = option.flag, config.invocation_params.dir
    else:
        spelling, folder = option.ini_key, config.rootpath
    try:
        value = parse(text.strip().strip("\"'"))
    except ValueError as error:
        raise pytest.UsageError(f"{spelling}: {error}") from None
    return folder / value if isinstance(value, Path) else value


def _asks_for_report(config: pytest.Config, option: Option) -> bool:
    """Every report option does, but for `gpu_report_top` in an ini file, which only shapes a report."""
    if option.name == "report_top":
        return option.is_on_command_line(config)
    return option.name.startswith("report") and option.given(config) is not None


def _refuse_shared_files(paths: list[Path]) -> None:
    real_paths = [os.path.realpath(path) for path in paths]
    for path in real_paths:
        if real_paths.count(path) > 1:
            raise pytest.UsageError(f"two GPU options name {path}; give each a file of its own")
