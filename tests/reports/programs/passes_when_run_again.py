from suite_tools import KEPT


def test_it():
    KEPT.append(1)
    assert len(KEPT) == 2
