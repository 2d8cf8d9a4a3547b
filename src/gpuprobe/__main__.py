"""`python -m gpuprobe`"""

from gpuprobe.cli import main

main(prog_name="gpuprobe")
