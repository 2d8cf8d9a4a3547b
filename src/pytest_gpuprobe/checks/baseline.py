"""`--gpu-baseline`: the check against a baseline, and its update."""

from typing import Any

import msgspec
import pytest

from gpuprobe import GPUProbeError, driver, format_size, printable
from gpuprobe._text import counted
from pytest_gpuprobe import gpus
from pytest_gpuprobe.attempt import Attempt
from pytest_gpuprobe.checks import limits, second_run
from pytest_gpuprobe.checks.baseline_file import BaselineFile, BaselineSizes
from pytest_gpuprobe.checks.findings import Finding, FindingKind
from pytest_gpuprobe.keys import report_key


def _model(attempt: Attempt) -> str:
    """The model of the GPU where the test added most; if it added nothing, of the first GPU."""
    by_gpu = attempt.span.usage.devices
    uuids = list(by_gpu)
    if len(uuids) > 1:
        uuids = [gpu.uuid for gpu in gpus.visible() if gpu.uuid in by_gpu] + uuids
    uuid = max(uuids, key=lambda uuid: by_gpu[uuid].added or 0)
    return gpus.model(uuid) or "unknown GPU"


class BaselineCheck:
    """Fails a test that adds clearly more than its baseline."""

    kind: FindingKind = "baseline"

    def __init__(self, sizes: BaselineSizes, percent: float, slack: int) -> None:
        """A test may grow by `percent` or by `slack` bytes, whichever is more."""
        self._sizes, self._percent, self._slack = sizes, percent, slack

    def _allowed(self, size: int) -> int:
        return size + max(int(size * self._percent / 100), self._slack)

    def applies(self, item: pytest.Item) -> bool:
        """Every test is checked."""
        return True

    def doubts(self, attempt: Attempt) -> bool:
        """Whether a second run could fall on the other side of what the baseline allows."""
        size = self._sizes.get(_model(attempt), {}).get(attempt.span.name)
        return size is not None and second_run.could_cross(attempt, self._allowed(size))

    def judge(self, attempt: Attempt, report: pytest.TestReport) -> Finding | None:
        """A failure if the test has grown too much, or a note if the baseline is out of date."""
        if not attempt.succeeded:
            return None
        model = _model(attempt)
        if model not in self._sizes:
            known = ", ".join(self._sizes) or "no model"
            message = f"it has figures for {known}, not for {model}; add them with --gpu-baseline-update"
            return Finding(self.kind, message, "unmeasured")
        size = self._sizes[model].get(attempt.span.name)
        if size is None:
            return Finding(self.kind, "new, so not in the baseline; add with --gpu-baseline-update", "note")
        usage = attempt.before_teardown()
        if self._allowed(usage.added or 0) < size and not usage.lower_bound:
            return Finding(self.kind, "well under the baseline; lower it with --gpu-baseline-update", "note")
        allowed = self._allowed(size)
        allowance = f"the {format_size(allowed)} that its baseline of {format_size(size)} allows"
        return limits.compare(self.kind, usage, allowed, allowance)


class BaselineFigure(msgspec.Struct, frozen=True):
    """A test's new figure, on its way from a worker to the controller."""

    model: str
    added: int


class BaselineUpdate:
    """Stands in for the check during an update: it puts each passing test's figure on the test's report."""

    kind: FindingKind = "baseline"

    def applies(self, item: pytest.Item) -> bool:
        """Every test gets a figure."""
        return True

    def doubts(self, attempt: Attempt) -> bool:
        """Whether a second run could give another figure."""
        return second_run.could_differ(attempt)

    def judge(self, attempt: Attempt, report: pytest.TestReport) -> Finding | None:
        """Hand on the figure, or say why there is none."""
        if not attempt.succeeded:
            return None
        usage = attempt.before_teardown()
        if usage.lower_bound or usage.added is None:
            return Finding(self.kind, usage.reason or "", "unmeasured")
        vars(report)["gpu_baseline"] = msgspec.to_builtins(BaselineFigure(_model(attempt), usage.added))
        return None


class BaselineWriter:
    """In the controller, gathers the figures of `BaselineUpdate` and writes them at the end."""

    def __init__(self, file: BaselineFile) -> None:
        self._file = file
        self._new: BaselineSizes = {}
        self._summary = "no test passed with known figures, so the baseline is unchanged"

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Take a test's figure from its report."""
        if hasattr(report, "gpu_baseline"):
            figure = msgspec.convert(report.gpu_baseline, BaselineFigure)
            self._new.setdefault(figure.model, {})[report_key(report)] = figure.added

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        """Write the file. If that fails, so does the run."""
        if not self._new:
            return
        try:
            self._file.update(self._new)
        except GPUProbeError as error:
            self._summary = str(error)
            session.exitstatus = session.exitstatus or pytest.ExitCode.USAGE_ERROR
        else:
            count = sum(map(len, self._new.values()))
            self._summary = f"updated {counted(count, 'test')} in the baseline {self._file.path}"

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        """Say what became of the file."""
        note = " (simulated)" if driver.simulated() else ""
        terminalreporter.write_line(printable(f"gpuprobe: {self._summary}{note}"))
