gpuprobe report lightning_logs/version_0/gpuprobe-rank*.jsonl --html ranks.html
