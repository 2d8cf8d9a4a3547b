"""A test that fails once."""

import pytest

from suite_tools import KEPT, use


@pytest.mark.flaky(reruns=1)
def test_it():
    use("100MiB")
    KEPT.append(1)
    assert len(KEPT) == 2
