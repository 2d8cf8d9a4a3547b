"""`--gpu-baseline`: the file, the check against it, and its update."""

import json
import math
from collections import Counter
from pathlib import Path
from typing import Any

import pytest

from gpuprobe import GPUProbeError, driver, format_size, printable, reports
from gpuprobe._text import counted
from pytest_gpuprobe import gpus
from pytest_gpuprobe.checks.findings import Finding, Kind
from pytest_gpuprobe.checks.limits import depends_on_order, over
from pytest_gpuprobe.keys import report_key
from pytest_gpuprobe.options import Settings
from pytest_gpuprobe.tracking import Attempt

FORMAT = 1
Sizes = dict[str, dict[str, int]]
"""`added`, by GPU model and test."""


def _no_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if repeated := [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]:
        raise ValueError(f"{repeated[0]!r} is in it twice")
    return dict(pairs)


def _size(test: str, entry: object) -> int:
    size = entry.get("added_bytes") if isinstance(entry, dict) else None
    if isinstance(size, bool) or not isinstance(size, int | float) or not 0 <= size < math.inf or size % 1:
        raise ValueError(f"{test!r} has no whole number as its added_bytes")
    return int(size)


class BaselineFile:
    def __init__(self, path: Path) -> None:
        self.path = path

    def read(self) -> Sizes:
        """Empty if there is no file."""
        try:
            content = json.loads(self.path.read_bytes(), object_pairs_hook=_no_repeats)
            if not isinstance(content, dict) or type(content.get("format")) is not int:
                raise ValueError("it has no `format` that is a whole number")
            if content["format"] != FORMAT:
                raise GPUProbeError(
                    f"the baseline {self.path} has format {content['format']!r}, and this gpuprobe reads "
                    f"format {FORMAT}; upgrade to a newer gpuprobe"
                )
            models = content.get("gpus")
            if not isinstance(models, dict) or not all(isinstance(tests, dict) for tests in models.values()):
                raise ValueError("it has no `gpus` with tests by model")
            return {
                model: {test: _size(test, tests[test]) for test in tests} for model, tests in models.items()
            }
        except FileNotFoundError:
            return {}
        except OSError as error:
            raise GPUProbeError(
                f"cannot read the baseline {self.path}: {error.strerror}; check the path"
            ) from None
        except (ValueError, RecursionError) as error:
            raise GPUProbeError(
                f"the baseline {self.path} is damaged: {error}; restore it, or remove it and run with "
                "--gpu-baseline-update"
            ) from None

    def check(self, *, for_update: bool) -> None:
        self.read()
        if for_update:
            reports.check_writable(self.path)
        elif not self.path.exists():
            raise GPUProbeError(f"there is no baseline {self.path}; make it with --gpu-baseline-update")

    def update(self, new: Sizes) -> None:
        """The file is read again, since another run may have updated other tests meanwhile."""
        sizes = self.read()
        for model, tests in new.items():
            sizes.setdefault(model, {}).update(tests)
        models = {
            model: {test: {"added_bytes": size} for test, size in tests.items()}
            for model, tests in sizes.items()
        }
        text = json.dumps({"format": FORMAT, "gpus": models}, indent=2, sort_keys=True)
        reports.write_atomically(self.path, text + "\n")


def _model(attempt: Attempt) -> str:
    """That of the card where the test added most; if it added nothing, of the first card."""
    devices = attempt.span.usage.devices
    order = [card.uuid for card in gpus.visible() if card.uuid in devices] if len(devices) > 1 else []
    uuid = max([*order, *devices], key=lambda uuid: devices[uuid].added or 0)
    return gpus.model(uuid) or "unknown GPU"


class BaselineCheck:
    """For an update, it only hands each figure to the writer, which under xdist is in another process."""

    kind: Kind = "baseline"

    def __init__(self, sizes: Sizes, settings: Settings) -> None:
        self._sizes, self._settings = sizes, settings

    def applies(self, item: pytest.Item) -> bool:
        return True

    def _allowed(self, size: int) -> int:
        return size + max(int(size * self._settings.baseline_percent / 100), self._settings.baseline_slack)

    def doubts(self, attempt: Attempt) -> bool:
        size = self._sizes.get(_model(attempt), {}).get(attempt.span.name)
        if size is None and not self._settings.baseline_update:
            return False
        limit = None if size is None or self._settings.baseline_update else self._allowed(size)
        return depends_on_order(attempt.before_teardown(), attempt.span.usage, limit, math.inf)

    def judge(self, attempt: Attempt, report: pytest.TestReport) -> Finding | None:
        if not (attempt.called and attempt.passed):
            return None
        model, usage = _model(attempt), attempt.before_teardown()
        if self._settings.baseline_update and usage.lower_bound:
            return Finding(self.kind, usage.reason or "", "unmeasured")
        if self._settings.baseline_update:
            vars(report)["gpu_baseline"] = [model, usage.added]
            return None
        if model not in self._sizes:
            known = ", ".join(self._sizes) or "no model"
            message = f"it has figures for {known}, not for {model}; add them with --gpu-baseline-update"
            return Finding(self.kind, message, "unmeasured")
        size = self._sizes[model].get(attempt.span.name)
        if size is None:
            return Finding(self.kind, "new, so not in the baseline; add with --gpu-baseline-update", "note")
        if self._allowed(usage.added or 0) < size and not usage.lower_bound:
            return Finding(self.kind, "well under the baseline; lower it with --gpu-baseline-update", "note")
        allowance = f"the {format_size(self._allowed(size))} that its baseline of {format_size(size)} allows"
        return over(self.kind, usage, self._allowed(size), allowance)


class BaselineWriter:
    def __init__(self, file: BaselineFile) -> None:
        self._file = file
        self._new: Sizes = {}
        self._said = "no test passed with known figures, so the baseline is unchanged"

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if figure := getattr(report, "gpu_baseline", None):
            self._new.setdefault(figure[0], {})[report_key(report)] = figure[1]

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if count := sum(map(len, self._new.values())):
            try:
                self._file.update(self._new)
            except GPUProbeError as error:
                self._said = str(error)
                session.exitstatus = session.exitstatus or pytest.ExitCode.USAGE_ERROR
            else:
                self._said = f"updated {counted(count, 'test')} in the baseline {self._file.path}"

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.write_line(printable(f"gpuprobe: {self._said}{' (simulated)' * driver.simulated()}"))
