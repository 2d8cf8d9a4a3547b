"""Ignores the given signal, leaves standard error's pipe full, and exits with status 7."""

import fcntl
import os
import signal
import sys

signal.signal(int(sys.argv[1]), signal.SIG_IGN)
os.write(2, bytes(fcntl.fcntl(2, fcntl.F_GETPIPE_SZ)))
print("ready", flush=True)
os._exit(7)
