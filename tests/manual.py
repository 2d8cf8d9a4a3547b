"""Today's manual, and how one of its examples is run."""

import re
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/*.md")])


def examples():
    """The code of every Python block of the manual and of every file in examples/, by a name."""
    found = {}
    for page in PAGES:
        blocks = re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)
        found |= {f"{page.name}-{number}": code for number, code in enumerate(blocks)}
    for path in sorted(ROOT.glob("examples/*.py")):
        found[path.name] = path.read_text("utf-8")
    return found


def assert_example_runs(code, machine, pytester):
    """Run it on two simulated GPUs: under pytest if it has tests, and else as a script."""
    if "lightning" in code and not find_spec("lightning"):
        pytest.skip("needs Lightning")
    machine.cards("2x24GiB")
    Path("test_example.py").write_text(code, encoding="utf-8")
    if re.search(r"^def test_", code, re.M):
        result = pytester.runpytest_subprocess("--gpu-report", "--strict-markers", timeout=240)
        assert set(result.parseoutcomes()) == {"passed"}
    else:
        assert pytester.run(sys.executable, "test_example.py", timeout=240).ret == 0
