"""What checks find, how it travels on a test's reports, and the summary of it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

import pytest

from gpuprobe import Figures, Usage, driver, format_size, printable
from gpuprobe.recording import Parts
from pytest_gpuprobe.keys import report_key

Kind = Literal["leak", "limit", "baseline", "memory"]
_PLACES = "in a framework's pool", "outside any pool", "in child processes"
_SHOWN = 10


@dataclass(frozen=True)
class Finding:
    kind: Kind
    message: str
    level: Literal["fail", "warn", "note", "unmeasured"]
    """The summary lists tests with a warning one by one, and groups those with a like note."""


def where(parts: Parts) -> str:
    return ", ".join(
        f"{format_size(size)} {place}" for size, place in zip(parts, _PLACES, strict=True) if size > 0
    )


def largest(usage: Usage, figure: Literal["added", "kept"]) -> Figures:
    return max(usage.devices.values(), key=lambda card: getattr(card, figure) or 0, default=usage)


def why_unusable(usage: Usage) -> str | None:
    """Why no verdict can rest on these figures."""
    if usage.added is None:
        return usage.reason or "the driver gave no figures"
    if usage.attribution == "device" and usage.shared:
        return "the driver does not say whose memory is whose, and others were on the card"
    return None


def attach(reports: Sequence[pytest.TestReport], findings: Sequence[Finding]) -> None:
    """Put findings on a test's reports. A failing one turns a call that passed into a failure."""
    if not findings or not reports:
        return
    vars(reports[-1])["gpu_findings"] = [asdict(finding) for finding in findings]
    call = next((report for report in reversed(reports) if report.when == "call"), None)
    messages = [finding.message for finding in findings if finding.level == "fail"]
    if messages and call and call.passed:
        call.outcome = "failed"
        call.longrepr = "\n".join(messages) + (" (simulated)" if driver.simulated() else "")
        vars(call).pop("wasxfail", None)


def summarize(terminal: Any, reports: Iterable[pytest.TestReport]) -> None:
    lines: list[str] = []
    grouped: dict[str, list[str]] = defaultdict(list)
    for report in sorted(reports, key=report_key):
        for finding in (Finding(**fields) for fields in vars(report)["gpu_findings"]):
            if finding.level == "warn" or (finding.level == "fail" and finding.kind == "leak"):
                lines.append(f"{report_key(report)}: {finding.message}")
            elif finding.level == "unmeasured":
                grouped[f"the {finding.kind} check could not measure: {finding.message}"].append("")
            elif finding.level == "note":
                grouped[finding.message].append(report_key(report))
    for message, names in grouped.items():
        lines.append(f"{len(names)} test{'s' * (len(names) != 1)}: {message}")
        lines += [f"  {name}" for name in names[:_SHOWN] if name]
        lines += [f"  and {len(names) - _SHOWN} more"] if names[_SHOWN:] and names[0] else []
    if lines:
        terminal.write_sep("=", "GPU checks" + (" (simulated)" if driver.simulated() else ""), yellow=True)
        for line in lines:
            terminal.write_line(printable(line))
