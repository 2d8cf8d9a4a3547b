gpuprobe report run.jsonl --html run.html
