"""Recordings written out from a script of events, so that every time and size in them is known."""

import json
import re

import msgspec
from click.testing import CliRunner

from gpuprobe.accounting.samples import SampleTotals, split
from gpuprobe.cli import main
from machines import GIB

JOB, STRANGER = 100, 900
EPOCH = 1_700_000_000.0
AWKWARD_NAMES = [
    "</script><b>bold</b><img src=x onerror=alert(1)>",
    "<!--<script>",
    "=1+1",
    "+1;=2",
    "@SUM(A1)",
    "[red]red[/red] {{ 7 * 7 }} :smile:",
    "\x1b[2J\x1b]0;title\x07",
    'two\nlines, "quoted"',
    "训练阶段",
    "half \udc80",
]


class Written:
    """One process's recording of 24 GiB GPUs. Times are seconds and sizes GiB. `pid` is the job's."""

    def __init__(self, path, *, gpus=1, host="node", label=None, pid=JOB, started=EPOCH, simulated=True):
        self._path, self._pid = path, pid
        self._uuids = [f"GPU-{host}-{number}" for number in range(gpus)]
        listed = [
            {"uuid": uuid, "index": number, "name": "Test GPU", "total": 24 * GIB}
            for number, uuid in enumerate(self._uuids)
        ]
        self._header = {"format": 1, "type": "gpuprobe", "simulated": simulated, "started": started, "t": 0.0}
        self._records, self._spans = [], 0
        self._add("source", 0, pid=pid - 1, host=host, label=label, nested=False)
        self._add("cards", 0, cards=listed)
        self._add("process", 0, pid=pid, role="child", name="python")
        for gpu in range(gpus):
            self.memory(0, 0, gpu=gpu).load(0, 0, gpu=gpu)
        self._add("edge", 0)

    def _add(self, what, time, **fields):
        self._records.append({"type": what, "by": "a", "t": time, **fields})
        return self

    def memory(self, time, size, *, gpu=0, others=None):
        for pid in others or ():
            self._add("process", time, pid=pid, role="other", name="stranger")
        rows = [[pid, int(each * GIB)] for pid, each in {self._pid: size, **(others or {})}.items() if each]
        return self._add("sample", time, card=gpu, used=sum(size for _, size in rows), processes=rows)

    def load(self, time, percent, *, gpu=0):
        return self.loads(time, {gpu: percent})

    def loads(self, time, percents):
        return self._add("tick", time, cards=[[gpu, load, load, 100] for gpu, load in percents.items()])

    def gap(self, time, reason):
        return self._add("gap", time, reason=reason)

    def begin(self, name, start, kind="stage", **tags):
        self._spans += 1
        return self._add("edge", start, begin=[[self._spans, kind, name, tags]])

    def span(self, name, start, end, kind="stage", **tags):
        return self.begin(name, start, kind, **tags)._add("edge", end, end=[self._spans])

    def at_least(self, name, start, size, kind="stage"):
        """A span of a second in which an allocator had `size` in use, and may have had more."""
        reading = [0, size * GIB, 0, 0, False, [], GIB]
        self.begin(name, start, kind)
        return self._add("edge", start + 1, end=[self._spans], pools={self._uuids[0]: reading})

    def using(self, name, start, size, kind="stage", **tags):
        """A span of a second, in the middle of which the job has `size`."""
        return (
            self.memory(start + 0.25, size).memory(start + 0.75, 0).span(name, start, start + 1, kind, **tags)
        )

    def note(self, name, **values):
        return self._add("note", 0, kind="test", name=name, values=values)

    def finish(self, time):
        self._add("edge", time)._add("end", time)
        totals = [SampleTotals() for _ in self._uuids]
        records = sorted(self._records, key=lambda record: record["t"])
        for record in records:
            if record["type"] == "sample":
                totals[record["card"]].update(
                    record["t"], split(dict(record["processes"]), 0, None, [self._pid])
                )
            elif record["type"] == "edge":
                readings = (
                    msgspec.to_builtins(each.cut(record["t"])) | {"total": 24 * GIB} for each in totals
                )
                record["cards"] = dict(zip(self._uuids, readings, strict=True))
        lines = (json.dumps(record, separators=(",", ":")) + "\n" for record in [self._header, *records])
        self._path.write_text("".join(lines))
        return self._path


def awkward(path):
    written = Written(path)
    for place, name in enumerate(AWKWARD_NAMES):
        written.using(name, place, place + 1, "test").note(name, findings=[{"kind": "leak", "message": name}])
    return written.finish(len(AWKWARD_NAMES))


def report(*arguments, status=0):
    """Run `gpuprobe report` in this process."""
    result = CliRunner().invoke(main, ["report", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def report_json(*arguments):
    return json.loads(report(*arguments, "--json", "-").stdout)


def page_data(path):
    return json.loads(re.search(r'<script id="data"[^>]*>(.*?)</script>', path.read_text("utf-8"))[1])
