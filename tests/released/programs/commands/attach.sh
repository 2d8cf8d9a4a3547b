gpuprobe attach 41327 --for 5m -o job.jsonl
