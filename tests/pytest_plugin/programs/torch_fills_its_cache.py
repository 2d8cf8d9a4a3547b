import pytest

from torch_tools import tensor


@pytest.mark.parametrize("number", range(6))
def test_it(number):
    tensor(20 * 1024)
