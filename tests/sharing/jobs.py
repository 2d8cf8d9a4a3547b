"""A real process that does as it is told, one line at a time."""

import json


class Job:
    """A process of `programs/obedient_job.py`, which lists the names that a line can use."""

    def __init__(self, machine, **options):
        self.process = machine.start("obedient_job.py", **options)
        self.pid = self.process.pid

    def send(self, code):
        self.process.stdin.write(code + "\n")
        self.process.stdin.flush()
        return self

    def _reply(self):
        return json.loads(self.process.stdout.readline())

    def result(self):
        reply = self._reply()
        assert "error" not in reply, reply["error"]
        return reply["value"]

    def __call__(self, code):
        return self.send(code).result()

    def error(self, code):
        """The class and message of the error that `code` must raise."""
        reply = self.send(code)._reply()
        assert "error" in reply, reply
        return reply["error"]

    def kill(self):
        self.process.kill()
        self.process.wait()
