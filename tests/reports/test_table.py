"""Cells and footnotes, which every table shares."""

import pytest

from gpuprobe import Figures, Usage
from gpuprobe.accounting import wording
from gpuprobe.reports import table
from gpuprobe.reports.comparison import RowChange
from gpuprobe.reports.footnotes import footnotes
from gpuprobe.reports.rows import Key, Row
from gpuprobe.training import table as closing_table
from machines import GIB

COLUMNS = [table.TIME, table.PEAK, table.ADDED, table.KEPT, table.LOAD]
KNOWN = {"peak": GIB, "added": GIB, "kept": 0, "footprint": GIB, "load": 50.0, "exact": True}
AT_LEAST = {"lower_bound": True, "exact": False, "reason": "reused"}
NOTHING_SEEN = AT_LEAST | {"peak": None, "added": None}


def usage(**changes):
    return Usage(1.0, **KNOWN | changes)


@pytest.mark.parametrize(
    ("changes", "added", "notes"),
    [
        ({}, "1.00 GiB", []),
        ({"exact": False}, "~1.00 GiB", [f"~ memory: {wording.SAMPLED}"]),
        ({"shared": True}, "1.00 GiB", [f"~ load: {wording.SHARED}"]),
        ({"new_context": True}, "1.00 GiB", [wording.NEW_CONTEXT]),
        ({"reason": "lost"}, "1.00 GiB", ["some figures cover only the time that had readings: lost"]),
        ({"load": None, "load_reason": "short"}, "1.00 GiB", ["n/a load: short"]),
        ({"attribution": "device"}, "1.00 GiB", [f"attribution device: {wording.ATTRIBUTIONS['device']}"]),
        (AT_LEAST, ">=1.00 GiB", [wording.LOWER_BOUND]),
        (NOTHING_SEEN, "n/a", ["n/a peak, added: reused"]),
        (dict.fromkeys(KNOWN) | {"reason": "no driver"}, "n/a", ["n/a: no driver"]),
    ],
)
def test_each_doubt_has_its_sign_and_one_footnote(changes, added, notes):
    assert table.ADDED.text(usage(**changes)) == added
    assert footnotes([usage(**changes)] * 2, COLUMNS) == notes


def test_a_lower_bound_is_not_why_energy_is_unknown():
    assert table.ENERGY.why_unknown(usage(**AT_LEAST)) == "the driver gives no power for this GPU"


def test_a_lower_bound_of_which_nothing_was_seen_comes_before_zero():
    usages = {
        "unknown": usage(added=None),
        "idle": usage(added=0),
        "unseen": usage(**NOTHING_SEEN),
        "large": usage(),
    }
    rows, _ = table.leading([Row(Key("test", name), each) for name, each in usages.items()], top=0)
    assert [row.name for row in rows] == ["large", "unseen", "idle", "unknown"]


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        ({}, AT_LEAST | {"added": 2 * GIB}, "grew"),
        ({}, AT_LEAST, "unknown"),
        ({"added": 2 * GIB}, AT_LEAST, "unknown"),
        (AT_LEAST, {"added": 2 * GIB}, "unknown"),
        (AT_LEAST | {"added": 2 * GIB}, {}, "shrank"),
    ],
)
def test_a_comparison_takes_a_lower_bound_only_for_the_larger(old, new, verdict):
    key = Key("test", "test_it")
    assert RowChange(key, Row(key, usage(**old)), Row(key, usage(**new))).verdict == verdict


def test_the_closing_table_has_the_worst_ranks_cells_and_says_whose_notes_are_whose():
    def part(footprint, **changes):
        gpu = Figures(1.0, footprint=footprint, others=0, capacity=8 * GIB)
        return closing_table.decode(closing_table.encode({"train": usage(devices={"a": gpu}, **changes)}))

    parts = {0: part(5 * GIB, exact=False), 1: part(3 * GIB, **AT_LEAST, peak=2 * GIB, load=70.0)}
    assert closing_table.render("fit", parts, 2, complete=False) == [
        "gpuprobe: fit (cut short)",
        "stage   time                 peak  room left  load",
        "train  1.0 s  >=2.00 GiB (rank 1)   3.00 GiB   50%",
        f"peaks are {wording.SAMPLED} (rank 0)",
        f"{wording.LOWER_BOUND} (rank 1)",
    ]
