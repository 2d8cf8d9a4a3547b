"""The manual's examples run, and its links and options are real."""

import re

import pytest

from manual import PAGES, assert_example_runs, examples
from pytest_gpuprobe.options import OPTIONS

EXAMPLES = examples()


@pytest.mark.parametrize("name", EXAMPLES)
def test_example_runs(name, machine, pytester):
    assert_example_runs(EXAMPLES[name], machine, pytester)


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
