"""Reading files. format_1.jsonl is what format 1 looks like, and must always open whole."""

import gzip
import json
import random
from pathlib import Path

import pytest

import gpuprobe
from machines import MIB

FIXTURE = Path(__file__).with_name("format_1.jsonl")
DATA = FIXTURE.read_bytes()
LINES = DATA.splitlines(keepends=True)


@pytest.fixture
def everything(tmp_path):
    def read_everything(data):
        (tmp_path / "run.jsonl").write_bytes(data)
        recording = gpuprobe.read(tmp_path / "run.jsonl")
        spans = [span.usage for span in recording.spans]
        return recording.usage, recording.stages, recording.timeline(), recording.duration, spans

    return read_everything


def test_format_1_opens_whole():
    recording = gpuprobe.read(FIXTURE)
    stages = {name: (usage.added // MIB, usage.kept // MIB) for name, usage in recording.stages.items()}
    assert stages == {"load": (100, 100), "step": (300, 0), "work": (64, 0), "child": (768, 0)}
    assert (recording.usage.peak // MIB, recording.usage.footprint // MIB) == (868, 2404)
    assert (recording.usage.others // MIB, recording.simulated, len(recording.cards)) == (1536, True, 2)
    assert recording.stages["work"].load == pytest.approx(50, abs=5)
    assert {row["stage"] for row in recording.timeline()} == {None, *stages}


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
            everything("\n".join(map(json.dumps, records)).encode())
        except gpuprobe.RecordingError:
            refused += 1
    assert 0 < refused < 300
