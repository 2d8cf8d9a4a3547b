"""Tests that signal their process group and mock what a plugin might use."""

import os
import signal
import subprocess
import time

from suite_tools import use


def test_kills_its_group():
    signal.signal(signal.SIGUSR1, lambda *_: None)
    os.setpgid(0, 0)
    os.killpg(0, signal.SIGUSR1)


def test_mocks(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(time, "monotonic", lambda: 0.0)
    monkeypatch.setattr(subprocess, "Popen", None)


def test_measured():
    use("100MiB")
