gpuprobe report --compare old.jsonl new.jsonl
