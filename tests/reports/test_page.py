"""The HTML report, in a browser with no network."""

import pytest

from gpuprobe import printable, read
from gpuprobe.reports import notebook_html, write_html
from reports.written import AWKWARD_NAMES, STRANGER, Written, awkward, page_data, report

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=60_000)

PLOT = "document.querySelector('.plot')"


@pytest.fixture
def visit(browser):
    """Opens a page. The test fails if the page complains, raises a dialog or asks for anything."""
    context = browser.new_context(offline=True, viewport={"width": 1280, "height": 1000})
    context.set_default_timeout(60_000)
    trouble = []

    def open_page(path):
        page = context.new_page()
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", trouble.append)
        page.on("dialog", trouble.append)
        page.on("request", lambda request: request.url == path.as_uri() or trouble.append(request.url))
        page.goto(path.as_uri())
        return page

    yield open_page
    context.close()
    assert trouble == []


def html_of(recording):
    write_html(read(recording), recording.with_suffix(".html"))
    return recording.with_suffix(".html")


def view(page):
    return page.evaluate(f"{PLOT}.layout.xaxis.range")


def names(page):
    return page.locator("tbody .name").all_text_contents()


def drawn(page, meta):
    """The points of the first trace of that meaning."""
    trace = page.evaluate(f"meta => {PLOT}.data.find(trace => trace.meta === meta)", meta)
    return [(x, y) for x, y in zip(trace["x"], trace["y"], strict=True) if x is not None and y is not None]


def hover(page, share):
    box = page.locator(".plot .nsewdrag").first.bounding_box()
    page.mouse.move(box["x"] + box["width"] * share, box["y"] + box["height"] / 2)


@pytest.fixture
def suite(tmp_path):
    written = Written(tmp_path / "suite.jsonl")
    for start, (name, size) in enumerate({"test_small": 0.5, "test_large": 10, "test_leaky": 2}.items()):
        written.using(name, 3 * start + 1, size, "test")
    written.note("test_leaky", findings=[{"kind": "leak", "message": "2 GiB stayed"}])
    written.note("test_large", outcome="failed", findings=[{"kind": "limit", "message": "over 8 GiB"}])
    written.note("test_small", findings=[{"kind": "baseline", "message": "it was 128 MiB"}])
    return html_of(written.finish(10))


def test_the_table_sorts_filters_and_marks(visit, suite):
    page = visit(suite)
    expect(page.locator("h1")).to_contain_text("simulated")
    assert names(page) == ["test_large", "test_leaky", "test_small"]
    assert page.locator("tbody .mark").all_text_contents() == ["limit", "failed", "leak", "baseline"]
    assert "too short" in page.locator("tbody td.unknown").first.get_attribute("title")

    page.get_by_role("button", name="added").click()
    assert names(page) == ["test_small", "test_leaky", "test_large"]
    page.get_by_role("button", name="added").click()
    assert names(page) == ["test_small", "test_large", "test_leaky"]

    page.get_by_label("Filter by name").fill("TEST_L")
    assert names(page) == ["test_large", "test_leaky"]
    page.get_by_role("button", name="leak 1").click()
    assert names(page) == ["test_leaky"]
    expect(page.locator("tbody")).to_contain_text("2 GiB stayed")


def test_a_lower_bound_sorts_by_its_figure_and_is_never_zero(visit, tmp_path):
    written = Written(tmp_path / "r.jsonl").using("test_equal", 0, 2, "test").using("test_more", 1, 3, "test")
    written.at_least("test_bound", 2, 2, "test").at_least("test_unseen", 3, 0, "test")
    page = visit(html_of(written.finish(4)))
    assert names(page) == ["test_more", "test_bound", "test_equal", "test_unseen"]
    added = page.locator("tbody td:nth-child(4)")
    assert added.all_text_contents() == ["~3.00 GiB", ">=2.00 GiB", "~2.00 GiB", "n/a"]
    assert "reused memory" in added.last.get_attribute("title")
    expect(page.locator("ul.help")).to_contain_text(">= marks a lower bound")


def test_a_row_or_a_drag_zooms_and_hovering_gives_figures(visit, suite):
    page = visit(suite)
    assert view(page) == [0, 10]
    page.locator("tbody tr", has_text="test_large").click()
    expect(page.locator("#view")).to_contain_text("test_large")
    assert view(page) == pytest.approx([4, 5], abs=0.2)
    hover(page, 0.5)
    expect(page.get_by_role("tooltip")).to_contain_text("python (pid 100)10.00 GiB")

    page.get_by_role("button", name="Whole run").click()
    expect(page.locator("#view")).to_have_text("whole run")
    hover(page, 0.6)
    page.mouse.down()
    hover(page, 0.9)
    page.mouse.up()
    expect(page.locator("#view")).to_contain_text(" to ")
    assert view(page) == pytest.approx([6, 9], abs=0.1)
    assert page.locator(".band").all_text_contents() == ["test_leaky"]

    page.keyboard.down("Control")
    page.mouse.wheel(0, -100)
    page.keyboard.up("Control")
    page.wait_for_function(f"() => {PLOT}.layout.xaxis.range[0] > 6.5")


def test_names_stay_text(visit, tmp_path):
    write_html(read(awkward(tmp_path / "r.jsonl")), tmp_path / "r.html", title=AWKWARD_NAMES[0])
    page = visit(tmp_path / "r.html")
    plain = [printable(name) for name in AWKWARD_NAMES]
    assert names(page) == plain[::-1]
    assert page.locator(".band").all_text_contents() == plain
    hover(page, 0.05)
    for place in ("h1", "#tooltip"):
        expect(page.locator(place)).to_contain_text(AWKWARD_NAMES[0])
    assert page.locator("img").count() == page.locator("b", has_text="bold").count() == 0


def test_a_gap_is_not_drawn_as_zero_and_neighbours_are_apart(visit, tmp_path):
    written = Written(tmp_path / "r.jsonl").memory(0, 4, others={STRANGER: 8}).load(0, 50)
    written.gap(4, "the GPU fell off the bus").memory(6, 4).load(6, 50)
    page = visit(html_of(written.finish(10)))
    assert {x for x, _ in drawn(page, "gap")} == {4, 6}
    for meta in ("ours", "load", "power"):
        assert {round(x, 1) for x, _ in drawn(page, meta)} == {0, 4, 6, 10}
        assert {y for x, y in drawn(page, meta) if x == 4} != {0}
    assert {y for _, y in drawn(page, "neighbour")} == {4096, 12288}
    hover(page, 0.5)
    for words in ("memory on the GPUn/a", "the job's loadn/a", "the GPU fell off the bus"):
        expect(page.get_by_role("tooltip")).to_contain_text(words)


def test_a_spike_of_one_sample_in_a_day_is_a_pixel_wide(visit, tmp_path):
    written = Written(tmp_path / "r.jsonl", gpus=8)
    for gpu in range(8):
        written.memory(0, 1, gpu=gpu)
    for second in range(2, 86_400, 4):
        written.memory(second, 4 + second % 3)
    written.memory(50_000.5, 23).memory(50_000.505, 4)
    page = visit(html_of(written.finish(86_400)))
    expect(page.locator(".gpu:visible")).to_have_count(8)
    spike = [x for x, y in drawn(page, "ours") if y == 23 * 1024]
    pixel = 86_400 / page.locator(".plot .nsewdrag").first.bounding_box()["width"]
    assert min(spike) - pixel <= 50_000.5 <= max(spike)
    assert max(spike) - min(spike) >= pixel


def test_thousands_of_tests_can_be_found_and_scrolled_to(visit, tmp_path):
    written = Written(tmp_path / "r.jsonl")
    for number in range(5000):
        written.using(f"test_kernel[{number}]", number, 1 + number % 7, "test")
    page = visit(html_of(written.finish(5000)))
    expect(page.locator(".band")).to_have_text("5,000 tests")
    first = len(names(page))
    page.locator("tbody tr").last.scroll_into_view_if_needed()
    expect(page.locator("tbody tr").nth(first)).to_be_attached()
    page.get_by_label("Filter by name").fill("[4321]")
    page.locator("tbody tr").click()
    expect(page.locator(".band.chosen")).to_have_text("test_kernel[4321]")


def test_a_comparison_marks_what_grew(visit, tmp_path):
    old = Written(tmp_path / "old.jsonl").using("a", 0, 1).using("b", 1, 3).finish(2)
    new = Written(tmp_path / "new.jsonl").using("a", 0, 2).using("b", 1, 3).finish(2)
    report("--compare", old, new, "--html", tmp_path / "r.html")
    page = visit(tmp_path / "r.html")
    assert page.locator("tbody td:last-child").all_text_contents() == ["+1.00 GiB", "0 MiB"]
    assert page.locator("tbody .mark").all_text_contents() == ["grew"]


def test_with_no_driver_the_page_says_why(visit, machine):
    machine.real_bindings(init_error=9)
    machine.run("jobs.py::idle")
    page = visit(html_of(machine.folder / "r.jsonl"))
    assert names(page) == ["work"]
    expect(page.locator("#gpus")).to_contain_text("no timeline")
    expect(page.locator(".tiles")).to_contain_text("NVIDIA")


def test_a_notebook_shows_a_table_and_a_chart(visit, tmp_path):
    recording = read(awkward(tmp_path / "r.jsonl"))
    assert recording._repr_html_() == notebook_html(recording)
    (tmp_path / "cell.html").write_text(f"<meta charset=utf-8>{notebook_html(recording)}", "utf-8")
    page = visit(tmp_path / "cell.html")
    shown = page.locator("td:first-child").all_text_contents()
    assert shown == ["whole run", *(f"{printable(name)} (leak)" for name in reversed(AWKWARD_NAMES))]
    expect(page.get_by_role("img", name="GPU memory and load")).to_be_visible()
    expect(page.locator("body")).to_contain_text("(simulated)")
    assert page.locator("img, script").count() == 0


def test_a_stage_that_ran_very_often_has_few_bands_and_its_full_count(tmp_path):
    written = Written(tmp_path / "r.jsonl")
    for step in range(24_000):
        written.span("step", step, step + 0.9)
    _, row = page_data(html_of(written.finish(24_000)))["rows"]
    assert row["details"] == ["24,000 runs"]
    assert len(row["windows"]["0"]) / 2 < 10_000
    assert sum(row["windows"]["0"]) == 23_999.9 * 10_000


def test_a_page_of_too_many_rows_keeps_the_largest_and_the_findings(tmp_path, monkeypatch):
    monkeypatch.setattr("gpuprobe.reports.outputs.page._MAX_ROWS", 2)
    written = Written(tmp_path / "r.jsonl").note("test_1", findings=[{"kind": "leak", "message": "it leaks"}])
    for size in range(1, 7):
        written.using(f"test_{size}", size, size, "test")
    write_html(read(written.finish(8)), path := tmp_path / "r.html")
    assert [row["name"] for row in page_data(path)["rows"]] == ["whole run", "test_1", "test_5", "test_6"]
    assert "3 more tests" in path.read_text("utf-8")
