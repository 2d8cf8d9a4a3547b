import os
import stat
import sys

import pytest

from gpuprobe import GPUProbeError, read
from gpuprobe.reports import check_writable, notebook_html, require_html, write_atomically, write_html
from reports.written import Written


def test_checking_leaves_nothing_and_writing_makes_the_folders(tmp_path):
    path = tmp_path / "new" / "folder" / "report.json"
    check_writable(path)
    assert list(tmp_path.iterdir()) == []
    write_atomically(path, "训练")
    assert path.read_text("utf-8") == "训练"
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("path", ["", ".", "new/", "file/below", "/proc/report", "x" * 300, "loop", "nul\0"])
@pytest.mark.parametrize("attempt", [check_writable, lambda path: write_atomically(path, "text")])
def test_a_path_that_cannot_be_written_is_refused(tmp_path, monkeypatch, path, attempt):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").touch()
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(GPUProbeError, match=r"cannot write .*; choose another path"):
        attempt(path)
    assert sorted(os.listdir()) == ["file", "loop"]


def test_a_full_disk_leaves_the_earlier_file(machine):
    (machine.folder / "out").mkdir()
    (machine.folder / "out" / "r.json").write_text("earlier")
    message = machine.value("writing.py::to_a_full_disk")
    assert "cannot write out/r.json" in message
    assert [path.read_text() for path in (machine.folder / "out").iterdir()] == ["earlier"]


def test_an_interrupt_leaves_the_earlier_file(tmp_path):
    def pieces():
        yield "half"
        raise KeyboardInterrupt

    (tmp_path / "r.json").write_text("earlier")
    with pytest.raises(KeyboardInterrupt):
        write_atomically(tmp_path / "r.json", pieces())
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_links_and_permissions_are_kept(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch()
    target.chmod(0o640)
    link.symlink_to(target)
    write_atomically(link, "new")
    assert (link.is_symlink(), target.read_text(), stat.S_IMODE(target.stat().st_mode)) == (
        True,
        "new",
        0o640,
    )


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    check_writable(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        write_atomically(pipe, "text")
        assert reader.read() == "text"
    assert pipe.is_fifo()


def test_without_the_extra_only_the_page_is_refused(tmp_path, monkeypatch):
    recording = read(Written(tmp_path / "r.jsonl").using("load", 0, 1).finish(1))
    for package in ("plotly", "jinja2"):
        monkeypatch.setitem(sys.modules, package, None)
    for attempt in (require_html, lambda: write_html(recording, tmp_path / "r.html")):
        with pytest.raises(GPUProbeError, match=r"pip install 'gpuprobe\[html\]'"):
            attempt()
    assert all(part in notebook_html(recording) for part in ("<table>", "<svg", "load"))


def test_importing_reports_loads_nothing_heavy(machine):
    loaded = machine.value("writing.py::loaded_modules")
    assert {"plotly", "jinja2", "rich", "tensorboard", "numpy"}.isdisjoint(loaded)
