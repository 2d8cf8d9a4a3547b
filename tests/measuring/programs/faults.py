"""Jobs under which the driver, the sampler or the disk fails, or that get a signal."""

import os
import resource
import signal
import sys
import time

import gpuprobe
import stand_in_driver
from gpuprobe.testing import allocate
from job_tools import samplers, spike
from program_tools import MIB, show


def pretend_to_be_macos():
    sys.platform = "darwin"
    os.path.exists = lambda path: False


FAULTS = {
    "version mismatch": lambda: stand_in_driver.switch(init_error=18),
    "lost GPU": lambda: stand_in_driver.switch(dying=True),
    "slow driver": lambda: stand_in_driver.switch(slow=0.03),
    "no visible GPU": lambda: os.environ.update(CUDA_VISIBLE_DEVICES=""),
    "bad simulator": lambda: os.environ.update(GPUPROBE_SIMULATE="yes"),
    "frozen program": lambda: setattr(sys, "frozen", True),
    "macOS": pretend_to_be_macos,
}


def measure_with_no_usable_driver(fault):
    FAULTS[fault]()
    with gpuprobe.record() as recorder:
        for _ in range(3):
            with gpuprobe.measure() as usage, gpuprobe.stage("step"):
                pass
    return [usage, recorder.recording.usage, recorder.recording.stages["step"]]


def driver_fails_mid_run(quirk):
    with gpuprobe.record() as recorder:
        with gpuprobe.stage("before"):
            spike("100MiB")
        stand_in_driver.switch(**{quirk: True})
        for _ in range(1000):  # would outlast the test, if each of them waited
            with gpuprobe.measure() as after:
                pass
    return [recorder.recording.stages["before"], after, recorder.recording.usage, samplers()[0].pid]


def driver_fails_and_comes_back(quirk):
    allocate(0)
    with gpuprobe.measure() as during:
        stand_in_driver.switch(**{quirk: True})
        _kept = allocate("40MiB")
    stand_in_driver.switch(**{quirk: False})
    for _ in range(100):
        time.sleep(0.1)
        with gpuprobe.measure() as after, allocate("100MiB"):
            _so_far = after.peak  # takes a reading while the block is there
        if not after.reason:
            break
    return [during.added, after.start // MIB, after.added // MIB]


def driver_is_slow_between_spans():
    with gpuprobe.measure():
        pass
    stand_in_driver.switch(slow=0.025)
    time.sleep(1.5)
    stand_in_driver.switch(slow=False)
    for _ in range(100):
        time.sleep(0.1)
        with gpuprobe.measure() as usage:
            pass
        if not usage.reason:
            break
    return usage.added


def driver_hangs_for_a_while():
    allocate(0)
    with gpuprobe.measure() as usage:
        stand_in_driver.switch(hanging=True)
        time.sleep(2.7)
        stand_in_driver.switch(hanging=False)
        time.sleep(0.2)
    return [usage.added, usage.exact]


def kill_the_sampler_once():
    with gpuprobe.record("run.jsonl"):
        with gpuprobe.stage("hit"):
            _kept = allocate("100MiB")
            samplers()[0].kill()
            while samplers():
                time.sleep(0.01)
        with gpuprobe.stage("later"):
            spike("300MiB")


def kill_every_sampler():
    kills = 0
    for _ in range(12):
        with gpuprobe.measure() as usage:
            for sampler in samplers():
                sampler.kill()
                kills += 1
    return [kills, usage.reason]


def record_in_a_read_only_folder():
    os.chdir("/proc")
    with gpuprobe.record() as recorder:
        _kept = allocate("10MiB")
    return recorder.recording.usage.added


def fill_the_disk():
    allocate(0)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))
    with gpuprobe.record("run.jsonl"):
        for step in range(100):
            with gpuprobe.stage(str(step)), gpuprobe.measure() as usage:
                _kept = None
                _kept = allocate((step + 1) * 2 * MIB)
    return usage.peak // MIB


def raise_from_a_signal_in_an_edge(name):
    error = {"KeyboardInterrupt": KeyboardInterrupt, "TimeoutError": TimeoutError}[name]

    def handler(number, frame):
        sampler.resume()
        raise error

    signal.signal(signal.SIGALRM, handler)
    allocate(0)
    with gpuprobe.measure() as outer:
        (sampler,) = samplers()
        sampler.suspend()  # so that the next edge is sure to be waiting
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        try:
            with gpuprobe.measure():
                print("entered")
        except error:
            print("interrupted")
        with gpuprobe.measure() as after:
            _kept = allocate("10MiB")
    return [outer.added // MIB, after.added // MIB]


def wait_for_ctrl_c():
    with gpuprobe.measure() as usage:
        try:
            show("waiting")
            for _ in range(6000):  # Python misses a signal that comes just before a blocking call
                time.sleep(0.01)
        except KeyboardInterrupt:
            _kept = allocate("10MiB")
    return usage.added
