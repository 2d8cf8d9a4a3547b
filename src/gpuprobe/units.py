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


def parse_size(size: int | str) -> int:
    """Bytes, from an `int` of bytes or from text with a unit. GB is 10^9; GiB and G are 2^30."""
    if isinstance(size, str):
        match = re.fullmatch(rf"{_NUMBER}\s*([a-z]*)", _tidy(size, "size"))
        if match and not match[2]:
            raise InvalidValue(f"the size {size!r} has no unit; write {match[1]}MiB or {match[1]}GiB")
        if match and match[2] in _SIZE_UNITS:
            return round(float(match[1]) * _SIZE_UNITS[match[2]])
    elif not isinstance(size, bool) and hasattr(size, "__index__") and size >= 0:
        return operator.index(size)
    raise InvalidValue(f"{size!r} is not a size; write a positive number and a unit, such as 512MiB or 8GiB")


def parse_duration(duration: float | str) -> float:
    """Seconds, from a number or from text such as `90s`, `1h 30m` or `forever` (infinity)."""
    if isinstance(duration, str):
        text = _tidy(duration, "duration")
        part = rf"{_NUMBER}\s*([a-z]+)\s*"
        if text in ("forever", "inf"):
            return math.inf
        if re.fullmatch(_NUMBER, text):
            return float(text)
        parts = re.findall(part, text)
        if parts and not re.sub(part, "", text) and all(unit in _TIME_UNITS for _, unit in parts):
            return sum(float(number) * _TIME_UNITS[unit] for number, unit in parts)
    elif isinstance(duration, int | float) and not isinstance(duration, bool) and duration >= 0:
        return float(duration)
    raise InvalidValue(f"{duration!r} is not a duration; write seconds, or 90s, 10m, 2h or forever")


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
