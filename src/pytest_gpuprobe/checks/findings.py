"""What checks find, how it travels on a test's reports, and the summary of it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

import pytest

from gpuprobe import Figures, Usage, driver, format_size, printable
from gpuprobe._text import counted
from gpuprobe.accounting import Parts
from pytest_gpuprobe.keys import report_key

Kind = Literal["leak", "limit", "baseline", "memory"]
_PLACES = "in a framework's pool", "outside any pool", "in child processes"
_SHOWN = 10
_STRICT = "[XPASS(strict)] "


@dataclass(frozen=True)
class Finding:
    kind: Kind
    message: str
    level: Literal["fail", "warn", "note", "unmeasured", "aside"]
    """The summary lists warnings one by one, groups tests with a like note, and counts the rest."""


def where(parts: Parts) -> str:
    return ", ".join(
        f"{format_size(size)} {place}" for size, place in zip(parts, _PLACES, strict=True) if size > 0
    )


def largest(usage: Usage, figure: Literal["added", "kept"]) -> Figures:
    return max(usage.devices.values(), key=lambda card: getattr(card, figure) or 0, default=usage)


def why_unusable(usage: Usage) -> str | None:
    """Why no verdict can rest on these figures."""
    if usage.kept is None:
        return usage.reason or "the driver gave no figures"
    if usage.attribution == "device" and usage.shared:
        return "the driver does not say whose memory is whose, and others were on the card"
    return None


def expected_to_fail(report: pytest.TestReport) -> str | None:
    """The reason of an xfail mark, on a test that passed all the same."""
    if report.failed and str(report.longrepr).startswith(_STRICT):
        return str(report.longrepr).removeprefix(_STRICT)
    return vars(report).get("wasxfail") if report.passed else None


def attach(item: pytest.Item, reports: Sequence[pytest.TestReport], findings: Sequence[Finding]) -> None:
    """Put findings on a test's reports. A failing one fails a call that passed, which xfail may excuse."""
    if not findings or not reports:
        return
    vars(reports[-1])["gpu_findings"] = [asdict(finding) for finding in findings]
    call = next(
        (each for each in reversed(reports) if each.when == "call" and type(each) is pytest.TestReport), None
    )
    messages = [finding.message for finding in findings if finding.level == "fail"]
    if not messages or call is None or not (call.passed or expected_to_fail(call) is not None):
        return
    excuse = expected_to_fail(call)
    vars(call).pop("wasxfail", None)
    call.outcome = "failed"
    call.longrepr = "\n".join(messages) + (" (simulated)" if driver.simulated() else "")
    if excuse is not None and not any(mark.kwargs.get("raises") for mark in item.iter_markers("xfail")):
        call.outcome, call.wasxfail = "skipped", excuse


def summarize(terminal: Any, reports: Iterable[pytest.TestReport]) -> None:
    lines: list[str] = []
    grouped: dict[str, list[str]] = defaultdict(list)
    for report in sorted(reports, key=report_key):
        for finding in (Finding(**fields) for fields in vars(report)["gpu_findings"]):
            if finding.level == "warn" or (finding.level == "fail" and finding.kind == "leak"):
                lines.append(f"{report_key(report)}: {finding.message}")
            elif finding.level == "unmeasured":
                grouped[f"the {finding.kind} check could not measure: {finding.message}"].append("")
            elif finding.level == "aside":
                grouped[finding.message].append(report_key(report) if terminal.verbosity > 0 else "")
            elif finding.level == "note":
                grouped[finding.message].append(report_key(report))
    for message, names in grouped.items():
        lines.append(f"{counted(len(names), 'test')}: {message}")
        lines += [f"  {name}" for name in names[:_SHOWN] if name]
        lines += [f"  and {len(names) - _SHOWN} more"] if names[_SHOWN:] and names[0] else []
    if lines:
        terminal.write_sep("=", "GPU checks" + (" (simulated)" if driver.simulated() else ""), yellow=True)
        for line in lines:
            terminal.write_line(printable(line))
