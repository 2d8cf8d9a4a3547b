"""Sizes and durations, as people type them and as we print them."""

import math
import operator
import re

from gpuprobe.errors import InvalidValue

MIB = 2**20
GIB = 2**30
UNKNOWN = "n/a"

_NUMBER = r"(\d{1,20}(?:\.\d*)?|\.\d+)"
_SIZE_UNITS = {"b": 1, "byte": 1, "bytes": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", start=1)
    for suffix, base in (("", 1024), ("i", 1024), ("ib", 1024), ("b", 1000))
}
_TIME_UNITS = {
    name: seconds
    for seconds, names in (
        (0.001, "ms"),
        (1, "s sec secs second seconds"),
        (60, "m min mins minute minutes"),
        (3600, "h hr hrs hour hours"),
        (86400, "d day days"),
    )
    for name in names.split()
}


def _tidy(text: str, what: str) -> str:
    if "," in text:
        raise InvalidValue(
            f"the comma in {text!r} could mark decimals or thousands; write the {what} without it"
        )
    return text.strip().strip("\"'").strip().lower()


def _size_from_text(text: str) -> int | None:
    match = re.fullmatch(rf"{_NUMBER}\s*([a-z]*)", _tidy(text, "size"))
    if not match:
        return None
    number, unit = match.groups()
    if not unit:
        raise InvalidValue(f"the size {text!r} has no unit; write {number}MiB or {number}GiB")
    if unit not in _SIZE_UNITS:
        return None
    return round(float(number) * _SIZE_UNITS[unit])


def parse_size(size: int | str) -> int:
    """Bytes, from an `int` of bytes or from text with a unit. GB is 10^9; GiB and G are 2^30."""
    amount = None
    if isinstance(size, str):
        amount = _size_from_text(size)
    elif hasattr(size, "__index__") and not isinstance(size, bool):
        amount = operator.index(size)
    if amount is None or amount < 0:
        raise InvalidValue(
            f"{size!r} is not a size; write a positive number and a unit, such as 512MiB or 8GiB"
        )
    return amount


def _duration_from_text(text: str) -> float | None:
    text = _tidy(text, "duration")
    if text in ("forever", "inf"):
        return math.inf
    if re.fullmatch(_NUMBER, text):
        return float(text)
    part = rf"{_NUMBER}\s*([a-z]+)\s*"
    leftover = re.sub(part, "", text)
    if leftover or not text:
        return None
    seconds = 0.0
    for number, unit in re.findall(part, text):
        if unit not in _TIME_UNITS:
            return None
        seconds += float(number) * _TIME_UNITS[unit]
    return seconds


def parse_duration(duration: float | str) -> float:
    """Seconds, from a number or from text such as `90s`, `1h 30m` or `forever` (infinity)."""
    seconds = None
    if isinstance(duration, str):
        seconds = _duration_from_text(duration)
    elif isinstance(duration, int | float) and not isinstance(duration, bool) and duration >= 0:
        seconds = float(duration)
    if seconds is None:
        raise InvalidValue(f"{duration!r} is not a duration; write seconds, or 90s, 10m, 2h or forever")
    return seconds


def format_size(size: float | None) -> str:
    """Text that `parse_size` reads back, or `n/a`."""
    if size is None:
        return UNKNOWN
    if abs(size) >= 1023.5 * MIB:
        return f"{size / GIB:.2f} GiB"
    if abs(size) >= MIB or not size:
        return f"{size / MIB:.0f} MiB"
    return f"{size / 1024:.0f} KiB" if abs(size) >= 1024 else f"{size:.0f} B"


def format_duration(seconds: float | None) -> str:
    """Text that `parse_duration` reads back, or `n/a`."""
    if seconds is None:
        return UNKNOWN
    if math.isinf(seconds):
        return "forever"
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}m {rest:02}s" if minutes < 60 else f"{minutes // 60}h {minutes % 60:02}m"
