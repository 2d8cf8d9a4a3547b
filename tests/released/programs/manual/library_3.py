import gpuprobe

for device in gpuprobe.devices():
    print(device.index, device.name, gpuprobe.format_size(device.free), device.load)
