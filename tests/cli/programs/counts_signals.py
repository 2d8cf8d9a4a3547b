"""Prints each signal that it gets, and at SIGUSR1 all of them. With `ask`, it first reads the terminal."""

import signal
import sys
import time

got = []


def note(number, frame):
    got.append(signal.Signals(number).name)
    print(got[-1], flush=True)
    if number == signal.SIGUSR1:
        print("all:", *got, "end", flush=True)
        sys.exit(7)


if sys.argv[1:] == ["ask"]:
    print("name?", flush=True)
    with open("/dev/tty") as terminal:
        print("hello", terminal.readline())
for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
    signal.signal(number, note)
print("ready", flush=True)
while True:
    time.sleep(0.01)
