"""Jobs for machines whose driver does not list them by their own PIDs."""

import os
import subprocess

import gpuprobe
import stand_in_driver
from job_tools import child, spike
from program_tools import pause


def host_pid_of_a_bystander():
    bystanders = [subprocess.Popen(["cat"], stdin=subprocess.PIPE) for _ in range(2)]
    stand_in_driver.switch(host_pids=bystanders[1].pid - os.getpid())
    with gpuprobe.measure() as usage:
        spike("100MiB")
    return [usage.added, usage.others, usage.attribution]


def start_a_child():
    with gpuprobe.measure() as usage:
        _worker = child("1GiB")
    return [usage.added, usage.attribution, usage.exact]


def pause_with_no_context():
    with gpuprobe.measure() as usage:
        pause()
    return [usage.added, usage.footprint]
