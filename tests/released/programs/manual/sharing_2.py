import gpuprobe

with gpuprobe.hold(leave="1GiB"):  # as if the card were small
    try:
        gpuprobe.testing.allocate("1100MiB")
    except gpuprobe.OutOfMemory:
        print("the fallback runs")

with gpuprobe.hold("8GiB", wait="5m") as hold:  # keep room during a slow start
    with hold.lend():  # free for this code, and still leased
        gpuprobe.testing.allocate("6GiB").free()
    print(gpuprobe.format_size(hold.size))  # what was free has been taken back
