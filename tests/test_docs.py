"""The manual's examples run, and its links and options are real."""

import re
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from pytest_gpuprobe.options import OPTIONS

ROOT = Path(__file__).parent.parent
PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/*.md")])
BLOCKS = {
    f"{page.name}-{number}": code
    for page in PAGES
    for number, code in enumerate(re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.S | re.M))
}
SCRIPTS = {path.name: path.read_text("utf-8") for path in sorted(ROOT.glob("examples/*.py"))}


@pytest.mark.parametrize("name", BLOCKS | SCRIPTS)
def test_example_runs(name, machine, pytester):
    code = (BLOCKS | SCRIPTS)[name]
    if "lightning" in code and not find_spec("lightning"):
        pytest.skip("needs Lightning")
    machine.cards("2x24GiB")
    Path("test_example.py").write_text(code, encoding="utf-8")
    if re.search(r"^def test_", code, re.M):
        result = pytester.runpytest_subprocess("--gpu-report", "--strict-markers", timeout=240)
        assert set(result.parseoutcomes()) == {"passed"}
    else:
        assert pytester.run(sys.executable, "test_example.py", timeout=240).ret == 0


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_manual_has_every_pytest_option_and_no_other():
    named = {
        option for page in PAGES for option in re.findall(r"--gpu-[a-z-]*[a-z]", page.read_text("utf-8"))
    }
    assert named == {option.flag for option in OPTIONS}
