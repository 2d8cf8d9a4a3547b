"""Takes a block, prints an empty line, and stays for some seconds or until its input closes."""

import argparse
import sys
import time

from gpuprobe.testing import allocate

parser = argparse.ArgumentParser()
parser.add_argument("size")
parser.add_argument("--seconds", type=float)
parser.add_argument("--password", help="unused: it is only there to be on the command line")
options = parser.parse_args()

block = allocate(options.size)
print(flush=True)
if options.seconds:
    time.sleep(options.seconds)
else:
    sys.stdin.read()
