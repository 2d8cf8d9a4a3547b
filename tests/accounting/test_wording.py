"""How a figure is written."""

import pytest

from gpuprobe.accounting import Usage, wording
from machines import MIB


@pytest.mark.parametrize(
    ("figure", "fields", "text"),
    [
        ("added", {"added": MIB, "exact": True}, "1 MiB"),
        ("added", {"added": 0}, "~0 MiB"),
        ("peak", {"peak": MIB}, "~1 MiB"),
        ("added", {}, "n/a"),
        ("kept", {"kept": MIB}, "1 MiB"),
        ("load", {"load": 50.0, "shared": False}, "50%"),
        ("load", {"load": 0.0, "shared": True}, "~0%"),
        ("load", {"shared": True}, "n/a"),
    ],
)
def test_a_known_figure_is_marked_if_it_is_an_estimate(figure, fields, text):
    assert wording.format_figure(Usage(1.0, **fields), figure) == text
