"""Reading files that were saved again, cut, damaged or written by a later release."""

import gzip
import json
import random
import typing

import pytest

import gpuprobe
from gpuprobe.accounting.spans import SpanTracker
from gpuprobe.accounting.windows import Window
from gpuprobe.recording.records import Record
from machines import TESTS

RELEASED = TESTS / "released" / "data"
DATA = (RELEASED / "format_1.jsonl").read_bytes()
LINES = DATA.splitlines(keepends=True)


@pytest.fixture
def everything(tmp_path):
    def read_everything(data):
        (tmp_path / "run.jsonl").write_bytes(data)
        recording = gpuprobe.read(tmp_path / "run.jsonl")
        spans = [span.usage for span in recording.spans]
        return recording.usage, recording.stages, recording.timeline(), recording.duration, spans

    return read_everything


@pytest.mark.parametrize(
    "data",
    [
        b"\xef\xbb\xbf" + DATA,
        DATA.replace(b"\n", b"\r\n"),
        b"\n" + DATA.replace(b"\n", b"\n\n"),
        DATA.rstrip(),
        DATA + b'{"type":"edge","by":"',
        DATA + bytes(512),
        DATA + b'{"type":"of a later version"}\n',
        "".join(json.dumps(json.loads(line), sort_keys=True) + "\n" for line in LINES).encode(),
    ],
    ids=["BOM", "CRLF", "blank lines", "no last newline", "torn", "zeros", "new record", "reformatted"],
)
def test_a_file_that_was_saved_again_or_torn_reads_the_same(everything, data):
    assert everything(data) == everything(DATA)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "it is empty"),
        (b"step,loss\n1,0.5\n", "not a gpuprobe recording"),
        (b'{"format": 1, "tests": []}', "not a gpuprobe recording"),
        (b"[" * 100_000, "not a gpuprobe recording"),
        (gzip.compress(DATA), "not a gpuprobe recording"),
        (DATA.decode().encode("utf-16"), "UTF-8"),
        (DATA.replace(b'"format":1', b'"format":2'), "upgrade to a newer gpuprobe"),
        (DATA + DATA, "starts a second recording"),
        (b"".join([*LINES[:5], b"junk\n", *LINES[5:]]), "line 6 is not a record"),
    ],
    ids=["empty", "CSV", "other JSON", "deep", "gzip", "UTF-16", "newer", "two in one", "damaged"],
)
def test_any_other_file_gets_a_clear_error(everything, data, message):
    with pytest.raises(gpuprobe.RecordingError, match=message):
        everything(data)


@pytest.mark.parametrize("name", ["missing.jsonl", "."])
def test_a_path_that_is_no_file_gets_a_clear_error(tmp_path, name):
    with pytest.raises(gpuprobe.RecordingError, match="check the path"):
        gpuprobe.read(tmp_path / name)


def test_a_file_cut_anywhere_reads_and_its_footprint_never_exceeds_the_wholes(everything):
    whole = everything(DATA)[0]
    for size in random.Random(5).sample(range(len(LINES[0]), len(DATA)), 100):
        usage = everything(DATA[:size])[0]
        assert usage.reason if usage.footprint is None else usage.footprint <= whole.footprint


def _spoil(chance, value):
    """Replace or remove one value, at any depth."""
    key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if isinstance(value[key], dict | list) and value[key] and chance.random() < 0.8:
        _spoil(chance, value[key])
    elif chance.random() < 0.2:
        del value[key]
    else:
        value[key] = chance.choice([None, "text", [], {}, -1, 0, 1e308, float("nan"), float("inf"), 10**400])


def test_a_wrong_value_anywhere_gives_figures_or_our_error(everything):
    chance, refused = random.Random(6), 0
    for _ in range(300):
        records = [json.loads(line) for line in LINES[: chance.choice([len(LINES), len(LINES) - 6])]]
        _spoil(chance, chance.choice(records))
        try:
            everything(_encoded(records))
        except gpuprobe.RecordingError:
            refused += 1
    assert 0 < refused < 300


KEYED_BY_UUID = ("cards", "pools", "held", "contexts")


def _with_a_later_field(value, is_record=True):
    """The same JSON, with one more field in every record at any depth."""
    if isinstance(value, list):
        return [_with_a_later_field(item) for item in value]
    if not isinstance(value, dict):
        return value
    fields = {key: _with_a_later_field(item, key not in KEYED_BY_UUID) for key, item in value.items()}
    return fields | {"of a later release": {"sizes": [1, None]}} if is_record else fields


def _records_of_every_type():
    """A run of pytest, which has notes and tags, and a gap in it."""
    records = [json.loads(line) for line in (RELEASED / "xdist.jsonl").read_bytes().splitlines()]
    last = max(index for index, record in enumerate(records) if record["type"] == "sample")
    gap = {"type": "gap", "by": records[last]["by"], "t": records[last]["t"], "reason": "lost"}
    records.insert(last + 1, gap)
    return records


def _encoded(records):
    return "\n".join(map(json.dumps, records)).encode()


def test_a_later_releases_field_is_ignored_in_every_record(everything):
    records = _records_of_every_type()
    assert {record["type"] for record in records} == {
        kind.__struct_config__.tag for kind in typing.get_args(Record)
    }
    assert everything(_encoded(_with_a_later_field(records))) == everything(_encoded(records))


@pytest.mark.parametrize("error", [KeyError, IndexError, TypeError, ValueError, ZeroDivisionError])
@pytest.mark.parametrize(("owner", "method"), [(SpanTracker, "feed"), (Window, "figures")])
def test_an_error_in_our_arithmetic_is_not_called_a_damaged_file(
    everything, monkeypatch, owner, method, error
):
    def fail(*arguments, **options):
        raise error("our own bug")

    monkeypatch.setattr(owner, method, fail)
    with pytest.raises(error, match="our own bug") as raised:
        everything(DATA)
    assert not isinstance(raised.value, gpuprobe.RecordingError)
