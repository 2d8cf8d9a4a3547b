import io

from gpuprobe import printable, read
from gpuprobe.reports import print_summary
from reports.written import AWKWARD_NAMES, Written, awkward


def summary(path, **options):
    file = io.StringIO()
    print_summary(read(path), file, **options)
    return file.getvalue()


def line(text, words):
    return next(line for line in text.splitlines() if words in line)


def test_it_goes_to_standard_error_and_says_simulated_only_if_so(tmp_path, capsys):
    print_summary(read(Written(tmp_path / "r.jsonl").using("load", 0, 2).finish(1)))
    out, err = capsys.readouterr()
    assert (out, err.splitlines()[0]) == ("", "gpuprobe: 1.0 s on 1 x Test GPU (simulated)")
    assert "simulated" not in summary(Written(tmp_path / "r.jsonl", simulated=False).finish(1))


def test_repeats_merge_and_unknowns_have_a_reason(tmp_path):
    text = summary(Written(tmp_path / "r.jsonl").using("step", 0, 2).using("step", 1, 3).finish(2))
    assert line(text, "step").split("  ")[-1] == "step (2 runs)"
    assert line(text, "step").split()[:6] == ["2.0", "s", "~3.00", "GiB", "~3.00", "GiB"]
    assert "n/a load: the span is too short" in text


def test_the_largest_tests_come_first_and_findings_are_never_cut(tmp_path):
    written = Written(tmp_path / "r.jsonl").note("test_1", findings=[{"kind": "leak", "message": "it leaks"}])
    for size in range(1, 6):
        written.using(f"test_{size}", size, size, "test")
    written.using("test_1", 7, 20, "test", again=True).using("call", 8, 1, "phase")
    text = summary(written.finish(9), top=2)
    names = [row.split("  ")[-1] for row in text.splitlines()[3:7]]
    assert names == ["whole run", "test_5", "test_4", "test_1 (leak)"]
    assert "20.00 GiB" not in line(text, "test_1")
    assert "2 more tests" in text
    assert "test_1: it leaks" in text
    assert "call" not in summary(tmp_path / "r.jsonl", top=0)


def test_the_plot_tells_zero_from_unknown_and_keeps_a_spike(tmp_path):
    written = Written(tmp_path / "r.jsonl").memory(100.5, 8).memory(100.505, 0)
    text = summary(written.gap(2700, "the driver hung").finish(5400))
    top, *_, floor = text.splitlines()[text.splitlines().index(line(text, "max 8.00 GiB")) :][:4]
    assert top.count("█") == 1
    assert floor.strip() == "_█" + "_" * 25 + "?" * 27
    assert "? the driver hung" in text


def test_names_stay_text(tmp_path):
    text = summary(awkward(tmp_path / "r.jsonl"))
    assert all(f"  {printable(name)} (leak)\n" in text for name in AWKWARD_NAMES)
    assert text.replace("\n", "").isprintable()
    assert "训练阶段" in text


def test_an_ascii_stream_gets_ascii(tmp_path):
    file = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    print_summary(read(awkward(tmp_path / "r.jsonl")), file)
    assert rb"\u8bad" in file.buffer.getvalue()
    assert b"@@" in file.buffer.getvalue()


def test_a_stage_that_made_the_context_has_a_footnote(machine, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(machine.folder / "cache"))  # with no size remembered
    machine.real_bindings(exclusive=True)  # where a context's size cannot be found out beforehand
    machine.run("jobs.py::starting_cuda")
    assert "CUDA was started" not in summary(Written(machine.folder / "w.jsonl").finish(1))
    assert "CUDA was started, so part of the memory cannot be told" in summary(machine.folder / "r.jsonl")
