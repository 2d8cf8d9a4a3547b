gpuprobe run --select 2 --wait 1h -o run.jsonl -- python train.py
