"""Every option and ini key, each declared once, as a field of `Settings`.

Every run of pytest imports this module, so it imports gpuprobe only to parse a value.
"""

# ruff: noqa: RUF009 (`_option` gives a `dataclasses.field`, not a shared default)

import math
import os
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

import pytest

_T = TypeVar("_T")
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


def _size(text: str) -> int:
    from gpuprobe import parse_size

    return parse_size(text)


def _size_or_off(text: str) -> int | None:
    return None if text.lower() in _OFF else _size(text)


def _duration(text: str) -> float:
    from gpuprobe import parse_duration

    return parse_duration(text)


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


def _option(takes: str | None, parse: Callable[[str], _T], help: str, default: str | None = None) -> _T:
    """A field of `Settings`. `default` is text, as a user would write it; without one, the field is None."""
    if default:
        help += f" (default: {default})"
    return cast(_T, field(metadata={"takes": takes, "parse": parse, "help": help, "default": default}))


def _switch(help: str) -> bool:
    """A field of `Settings` whose option takes no value."""
    return _option(None, bool, help, default="")


@dataclass(frozen=True, repr=False, eq=False)
class Settings:
    """What the user asked for. `report_top` is the option `--gpu-report-top` and the key `gpu_report_top`."""

    report: bool = _switch("show which tests took GPU memory, and add JUnit properties")
    report_top: int = _option("N", _count, "how many tests to show, or 0 for all", default="10")
    report_json: Path | None = _option(
        "PATH", _path, "write every test's figures as JSON; implies --gpu-report"
    )
    report_html: Path | None = _option("PATH", _path, "write a page of timelines; implies --gpu-report")
    report_recording: Path | None = _option(
        "PATH", _path, "keep the recording, for `gpuprobe report`; implies --gpu-report"
    )
    select: str | None = _option(
        "N|all|off",
        _number_of_gpus,
        "lease idle GPUs for this run; `off` also stops --gpu-report from choosing",
    )
    select_free: int | None = _option("SIZE", _size, "share GPUs that have this much free, such as 10GiB")
    select_wait: float | None = _option(
        "TIME", _duration, "how long to wait for GPUs, such as 10m or forever; without it, nothing waits"
    )
    leaks: str | None = _option(
        "warn|fail|off", _warn_or_fail, "name tests that leave GPU memory in use each time they run"
    )
    baseline: Path | None = _option("PATH", _path, "fail tests that take more GPU memory than this file says")
    baseline_update: bool = _switch("write this run's figures to the baseline")
    baseline_percent: float = _option("PERCENT", _percent, "growth that the baseline allows", default="10")
    baseline_slack: int = _option(
        "SIZE", _size, "growth that the baseline allows in any case", default="128MiB"
    )
    schedule: bool = _switch("with xdist, let tests share GPUs without running each other out of memory")
    limit: int | None = _option("SIZE", _size_or_off, "the gpu_limit of tests that have no such marker")
    needs_wait: float = _option(
        "TIME", _duration, "how long a gpu_needs test waits for busy GPUs", default="5m"
    )

    @property
    def measures(self) -> bool:
        """Whether any setting needs the tests' figures."""
        return any((self.report, self.leaks, self.baseline, self.schedule, self.limit is not None))


class Option(NamedTuple):
    """How one field of `Settings` is written on the command line and in an ini file."""

    name: str
    takes: str | None
    """What `--help` calls its value. None for a switch."""
    parse: Callable[[str], object]
    help: str
    default: str | None

    @property
    def ini_key(self) -> str:
        """Such as `gpu_report_top`."""
        return "gpu_" + self.name

    @property
    def flag(self) -> str:
        """Such as `--gpu-report-top`."""
        return "--gpu-" + self.name.replace("_", "-")


OPTIONS = [Option(each.name, **each.metadata) for each in fields(Settings)]


def declare(parser: pytest.Parser) -> None:
    """Tell pytest of every option and its ini key."""
    group = parser.getgroup("gpuprobe", "GPU memory, limits and sharing")
    # From 9.2, a key can take the numbers of a TOML file as well as text.
    text: Any = str | bool | int | float if pytest.version_tuple >= (9, 2) else "string"
    for option in OPTIONS:
        if option.takes:
            group.addoption(option.flag, metavar=option.takes, help=option.help)
            parser.addini(option.ini_key, option.help, type=text, default="")
        else:
            group.addoption(option.flag, action="store_true", default=None, help=option.help)
            parser.addini(option.ini_key, option.help, type="bool", default=False)


def any_given(config: pytest.Config) -> bool:
    """Whether the user gave any option or ini key a value."""
    return any(_given(config, option) is not None for option in OPTIONS)


def read(config: pytest.Config) -> Settings:
    """Parse and check every option. Raises `pytest.UsageError`."""
    values: dict[str, Any] = {option.name: _value(config, option) for option in OPTIONS}
    values["report"] = any(_asks_for_report(config, option) for option in OPTIONS)
    _refuse_shared_files([value for value in values.values() if isinstance(value, Path)])
    settings = Settings(**values)
    if settings.baseline_update and not settings.baseline:
        raise pytest.UsageError("--gpu-baseline-update needs a file to write; add --gpu-baseline=PATH")
    return settings


def _on_command_line(config: pytest.Config, option: Option) -> bool:
    return getattr(config.known_args_namespace, option.ini_key, None) is not None


def _given(config: pytest.Config, option: Option) -> str | None:
    """The text that the user gave. The command line overrides the ini file."""
    if _on_command_line(config, option):
        return str(getattr(config.known_args_namespace, option.ini_key))
    try:
        value = config.getini(option.ini_key)
    except (TypeError, ValueError, pytest.UsageError) as error:
        raise pytest.UsageError(f"{option.ini_key}: {error}") from None
    unset = "" if option.takes else False
    return None if value == unset else str(value)


def _value(config: pytest.Config, option: Option) -> object:
    text = _given(config, option)
    if text is None:
        return None if option.default is None else option.parse(option.default)
    if _on_command_line(config, option):
        spelling, folder = option.flag, config.invocation_params.dir
    else:
        spelling, folder = option.ini_key, config.rootpath
    try:
        value = option.parse(text.strip().strip("\"'"))
    except ValueError as error:
        raise pytest.UsageError(f"{spelling}: {error}") from None
    return folder / value if isinstance(value, Path) else value


def _asks_for_report(config: pytest.Config, option: Option) -> bool:
    """Every report option does, but for `gpu_report_top` in an ini file, which only shapes a report."""
    if option.name == "report_top":
        return _on_command_line(config, option)
    return option.name.startswith("report") and _given(config, option) is not None


def _refuse_shared_files(paths: list[Path]) -> None:
    real_paths = [os.path.realpath(path) for path in paths]
    for path in real_paths:
        if real_paths.count(path) > 1:
            raise pytest.UsageError(f"two GPU options name {path}; give each a file of its own")
