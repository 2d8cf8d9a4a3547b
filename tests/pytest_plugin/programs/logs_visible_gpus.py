"""Each test logs its worker, and the GPUs that CUDA showed at import, in order."""

import os

import pytest

import gpuprobe
from suite_tools import log


def seen():
    indices = {device.uuid: device.index for device in gpuprobe.devices(all=True)}
    return ",".join(str(indices[uuid]) for uuid in gpuprobe.driver.cuda().uuids())


SEEN_AT_IMPORT = seen()


@pytest.mark.parametrize("number", range(16))
def test_it(number):
    log(f"{os.environ.get('PYTEST_XDIST_WORKER')} {SEEN_AT_IMPORT}")
