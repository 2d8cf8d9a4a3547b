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


@pytest.mark.parametrize(
    ("quirks", "remark"), [({"failing_list": True}, "attribution device"), ({}, "others were on the card")]
)
def test_a_measured_functions_line_says_how_far_to_trust_it(machine, quirks, remark):
    machine.real_bindings(**quirks)
    machine.neighbour("2GiB")
    line = machine.run("""
        gpuprobe.testing.allocate(0)
        @gpuprobe.measure
        def work():
            with gpuprobe.testing.allocate("100MiB"):
                gpuprobe.testing.busy(1.5)
        work()
    """).stderr
    assert "added ~" in line
    assert remark in line
    assert ("attribution" in line) == bool(quirks)
