"""The peer: a plugin that only reads torch's peak counter around each test."""

import pytest
import torch

added = {}


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    torch.cuda.reset_peak_memory_stats()
    start = torch.cuda.memory_allocated()
    result = yield
    added[item.nodeid] = torch.cuda.max_memory_allocated() - start
    return result


def pytest_terminal_summary(terminalreporter):
    for name in sorted(added, key=added.get, reverse=True)[:10]:
        terminalreporter.write_line(f"{added[name]} {name}")
