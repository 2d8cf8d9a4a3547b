gpuprobe doctor
