import functools

import pytest

from gpuprobe import sharing
from machines import wait_until
from sharing.jobs import Job


@pytest.fixture
def job(machine):
    """Starts a Job."""
    return functools.partial(Job, machine)


@pytest.fixture
def queued(machine):
    """Sends a job a request, and returns the job once that waits in the queue."""

    def send(job, code):
        job.send(code)
        wait_until(lambda: job.pid in [entry.pid for entry in sharing.queue()])
        return job

    return send
