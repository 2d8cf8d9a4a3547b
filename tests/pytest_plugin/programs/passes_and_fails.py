"""One test that passes only if nothing was logged, and one that fails."""


def test_passes(caplog):
    assert not caplog.get_records("setup")


def test_fails():
    raise AssertionError
