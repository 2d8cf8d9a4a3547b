gpuprobe hold 8GiB --device 1 --for 6s --load 30
