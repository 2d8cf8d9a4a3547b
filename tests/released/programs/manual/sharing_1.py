import gpuprobe

for device, score in gpuprobe.rank(free="1GiB", max_load=50):
    print(device.index, gpuprobe.format_size(device.free), round(score, 2))
