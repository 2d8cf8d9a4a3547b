"""A merge conflict appears in the baseline during the run."""

from pathlib import Path


def test_it():
    Path("base.json").write_text("<<<<<<< HEAD")
