"""Every option and ini key, each declared once, as a field of `Settings`.

Every run of pytest imports this module, so it holds no more than that. option_values.py parses the values.
"""

from pathlib import Path
from typing import Any

import pytest


class Option:
    """How one field of `Settings` is written on the command line and in an ini file."""

    def __init__(self, takes: str | None, help: str, default: str | None) -> None:
        self.takes = takes
        """The kind of its value, as `--help` shows it. None for a switch."""
        self.help = f"{help} (default: {default})" if default else help
        self.default = default

    def __set_name__(self, owner: type, name: str) -> None:
        self.name, self.ini_key, self.flag = name, f"gpu_{name}", f"--gpu-{name.replace('_', '-')}"

    def is_on_command_line(self, config: pytest.Config) -> bool:
        """Whether the user gave the flag, which overrides the ini key."""
        return getattr(config.known_args_namespace, self.ini_key, None) is not None

    def given(self, config: pytest.Config) -> str | None:
        """The text that the user gave, if any."""
        if self.is_on_command_line(config):
            return str(getattr(config.known_args_namespace, self.ini_key))
        try:
            value = config.getini(self.ini_key)
        except (TypeError, ValueError, pytest.UsageError) as error:
            raise pytest.UsageError(f"{self.ini_key}: {error}") from None
        unset = "" if self.takes else False
        return None if value == unset else str(value)


def _option(takes: str, help: str, default: str | None = None) -> Any:
    """A field of `Settings`. `default` is text, as a user would write it; without one, the field is None."""
    return Option(takes, help, default)


def _switch(help: str) -> Any:
    """A field of `Settings` whose option takes no value."""
    return Option(None, help, default="")


class Settings:
    """What the user asked for. `report_top` is the option `--gpu-report-top` and the key `gpu_report_top`."""

    report: bool = _switch("show which tests took GPU memory, and add JUnit properties")
    report_top: int = _option("N", "how many tests to show, or 0 for all", default="10")
    report_json: Path | None = _option("PATH", "write every test's figures as JSON; implies --gpu-report")
    report_html: Path | None = _option("PATH", "write a page of timelines; implies --gpu-report")
    report_recording: Path | None = _option(
        "PATH", "keep the recording, for `gpuprobe report`; implies --gpu-report"
    )
    select: str | None = _option(
        "N|all|off",
        "lease idle GPUs for this run; `off` also stops --gpu-report from choosing",
    )
    select_free: int | None = _option("SIZE", "share GPUs that have this much free, such as 10GiB")
    select_wait: float | None = _option(
        "TIME", "how long to wait for GPUs, such as 10m or forever; without it, nothing waits"
    )
    leaks: str | None = _option("warn|fail|off", "name tests that leave GPU memory in use each time they run")
    baseline: Path | None = _option("PATH", "fail tests that take more GPU memory than this file says")
    baseline_update: bool = _switch("write this run's figures to the baseline")
    baseline_percent: float = _option("PERCENT", "growth that the baseline allows", default="10")
    baseline_slack: int = _option("SIZE", "growth that the baseline allows in any case", default="128MiB")
    schedule: bool = _switch("with xdist, let tests share GPUs without running each other out of memory")
    limit: int | None = _option("SIZE|off", "the gpu_limit of tests that have no such marker")
    needs_wait: float = _option("TIME", "how long a gpu_needs test waits for busy GPUs", default="5m")

    @property
    def measures(self) -> bool:
        """Whether any setting needs the tests' figures."""
        return any((self.report, self.leaks, self.baseline, self.schedule, self.limit is not None))


OPTIONS = [option for option in vars(Settings).values() if isinstance(option, Option)]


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
    return any(option.given(config) is not None for option in OPTIONS)
