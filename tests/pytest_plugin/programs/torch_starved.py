from suite_tools import KEPT
from torch_tools import tensor


def test_forgetful():
    KEPT.append(tensor(512))


def test_starved():
    tensor(2**20)
