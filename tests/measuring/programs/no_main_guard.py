"""A script that starts recording at its top level, and exits with status 7 without stopping."""

import os
import sys
import threading

import gpuprobe
from job_tools import samplers
from program_tools import show

environment = dict(os.environ)
gpuprobe.record().start()
show([samplers()[0].pid, threading.active_count(), dict(os.environ) == environment])
sys.exit(7)
