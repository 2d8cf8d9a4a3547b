gpuprobe select all
