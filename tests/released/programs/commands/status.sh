gpuprobe status
