import math
import random

import pytest

from gpuprobe import InvalidValue, format_duration, format_size, parse_duration, parse_size
from machines import GIB, MIB


@pytest.mark.parametrize(
    ("given", "size"),
    [
        ("512MiB", 512 * MIB),
        ("1.5 gb", 1_500_000_000),
        ("8G", 8 * GIB),
        ("8Gi", 8 * GIB),
        (" '2 GIB' ", 2 * GIB),
        (".5k", 512),
        ("0B", 0),
        (4096, 4096),
    ],
)
def test_sizes(given, size):
    assert parse_size(given) == size


@pytest.mark.parametrize("given", ["", "GiB", "-1GiB", "8 parsecs", "9" * 400 + "GiB", -1, 1.5, True, None])
def test_what_is_no_size_is_refused(given):
    with pytest.raises(InvalidValue, match="not a size"):
        parse_size(given)


@pytest.mark.parametrize(("given", "advice"), [("512", "write 512MiB or 512GiB"), ("1,024MiB", "comma")])
def test_an_ambiguous_size_is_refused_with_advice(given, advice):
    with pytest.raises(InvalidValue, match=advice):
        parse_size(given)


@pytest.mark.parametrize(
    ("given", "seconds"),
    [
        ("90s", 90),
        ("10m", 600),
        ("1h 30m", 5400),
        ("250ms", 0.25),
        ("2.5", 2.5),
        (3, 3),
        ("Forever", math.inf),
    ],
)
def test_durations(given, seconds):
    assert parse_duration(given) == seconds


@pytest.mark.parametrize("given", ["", "soon", "-5s", "5 fortnights", "1h30", -1, math.nan, True, None])
def test_what_is_no_duration_is_refused(given):
    with pytest.raises(InvalidValue, match="not a duration"):
        parse_duration(given)


def test_unknown_is_not_printed_as_zero():
    assert (format_size(None), format_duration(None), format_size(0)) == ("n/a", "n/a", "0 MiB")


def test_what_is_printed_reads_back():
    chance = random.Random(1)
    for _ in range(2000):
        size, seconds = int(2 ** chance.uniform(0, 42)), 2 ** chance.uniform(-8, 20)
        step = 0.01 * GIB if size >= 1023 * MIB else MIB if size >= MIB else 1024
        assert abs(parse_size(format_size(size)) - size) <= step / 2 + 1
        assert parse_duration(format_duration(seconds)) == pytest.approx(seconds, rel=0.05, abs=0.0005)


@pytest.mark.parametrize("parse", [parse_size, parse_duration])
def test_any_text_gives_a_number_or_our_error(parse):
    chance = random.Random(2)
    pieces = [*"0123456789.,-+ e\n'\0", "GiB", "m", "s", "b", "inf", "nan", "9" * 320, "\u0663", "\u00b2"]
    numbers = []
    for _ in range(5000):
        try:
            numbers.append(parse("".join(chance.choices(pieces, k=chance.randint(1, 4)))))
        except InvalidValue:
            continue
    assert numbers
    assert all(number >= 0 for number in numbers)
