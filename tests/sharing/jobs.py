"""A real process that does as it is told, one line at a time."""

import json

_OBEY = """
    from gpuprobe import driver, hold, rank, select, sharing
    from gpuprobe.testing import allocate
    def indices(lease):
        return [device.index for device in lease.devices]
    def seen():
        return [card.index for uuid in driver.cuda().uuids() for card in driver.cards() if card.uuid == uuid]
    def uuid(index=0):
        return driver.cards()[index].uuid
    def card(index=0):
        return gpuprobe.devices(all=True)[index]
    for line in sys.stdin:
        try:
            try:
                code = compile(line, "<job>", "eval")
            except SyntaxError:
                code = compile(line, "<job>", "exec")
            print(json.dumps({"value": eval(code)}, default=str), flush=True)
        except gpuprobe.GPUProbeError as error:
            show({"error": f"{type(error).__name__}: {error}"})
"""


class Job:
    def __init__(self, machine, **options):
        self.process = machine.start(_OBEY, **options)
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
