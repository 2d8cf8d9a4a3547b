import gpuprobe

lease = gpuprobe.select(wait="10m")  # before anything starts CUDA
print(lease.devices[0].name)  # this card is now cuda:0
