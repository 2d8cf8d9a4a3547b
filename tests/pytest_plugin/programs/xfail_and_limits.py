"""Each kind of xfail mark, for a limit of 1 GiB."""

import pytest

from suite_tools import use


@pytest.mark.xfail
def test_lenient():
    use("2GiB")


@pytest.mark.xfail(strict=True)
def test_strict():
    use("2GiB")


@pytest.mark.xfail(strict=True)
def test_mended():
    use("10MiB")


@pytest.mark.xfail(raises=KeyError)
def test_something_else():
    use("2GiB")
