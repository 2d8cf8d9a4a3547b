import gpuprobe
from gpuprobe import reports

reports.check_writable("run.html")  # fail now, not after the run
reports.require_html()

with gpuprobe.record() as recorder, gpuprobe.stage("load"):
    weights = gpuprobe.testing.allocate("2GiB")

reports.print_summary(recorder.recording)
reports.write_html(recorder.recording, "run.html", title="Loading")
print(reports.figures_json(recorder.recording.stages["load"])["added_bytes"])
