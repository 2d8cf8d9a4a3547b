"""The job's side of the talk with its sampler. No wait here is unbounded. main.py is the other side."""

import os
from collections.abc import Callable

from gpuprobe import _process, driver
from gpuprobe._time import now
from gpuprobe.accounting.edges import DriverReading
from gpuprobe.errors import GPUProbeError
from gpuprobe.sampler import messages
from gpuprobe.sampler.matching import find_own_pid
from gpuprobe.sampler.process import DIED, SamplerProcess

NO_ANSWER = "the NVIDIA driver did not answer in time"
_GAVE_UP = "the sampler process keeps being killed"
_LAUNCH_WAIT = 20.0
"""For Python to start, which says nothing about the driver and can be slow on a busy machine."""
_START_WAIT = 2.0
_ANSWER_WAIT = 1.0
_CHECK_WAIT = 0.001


class SamplerClient:
    """Asks one sampler for readings, and keeps track of what it has said."""

    def __init__(self, by: str, root: int | None, on_unwritable: Callable[[str], None]) -> None:
        """Start a sampler for this process, or for the running job `root`."""
        self.failure: str | None = None
        """Why this sampler will never answer."""
        self.news = True
        """Whether the sampler has seen anything since its last answer."""
        self.late_answer: dict[str, DriverReading] | None = None
        """One that came after its edge had given up. It has highs that no later one repeats."""
        self.bare_contexts: dict[str, int] = {}
        """By UUID, the size of a context with nothing in it, where that is known."""
        self._on_unwritable, self._attached = on_unwritable, root is not None
        self._too_slow: str | None = NO_ANSWER
        self._greeted = self._awaiting_answer = self._contexts_matter = False
        self._deadline = 0.0
        self._awaiting_check = False
        self._sampler: SamplerProcess | None = None
        try:
            self._sampler = SamplerProcess(by, root)
        except (GPUProbeError, OSError) as error:
            self.failure = str(error)

    @property
    def died(self) -> bool:
        """Whether the sampler was killed, so that another may do better."""
        return self.failure == DIED

    def send(self, message: messages.FromJob, descriptor: int | None = None) -> None:
        """Tell the sampler, if there is one."""
        if self._sampler and not self.failure:
            self._sampler.send(message, descriptor)

    def _receive(self) -> messages.FromSampler | None:
        """The next message, unless the deadline passes first. One that is no reply is dealt with here."""
        if self._sampler is None or self.failure:
            return None
        message = self._sampler.receive(self._deadline - now())
        if message is not None:
            self._take_note(message)
        return message

    def _take_note(self, message: messages.FromSampler) -> None:
        if isinstance(message, messages.Answer | messages.News):
            self.news = isinstance(message, messages.News)
        elif isinstance(message, messages.Checked):
            self.news = message.news
            self._awaiting_check = False
        elif isinstance(message, messages.Hello):
            self._greeted = True
        elif isinstance(message, messages.Speed):
            self._too_slow = message.too_slow
        elif isinstance(message, messages.Failed):
            self.failure = message.reason
        elif isinstance(message, messages.Unwritable):
            self._on_unwritable(message.reason)
        elif isinstance(message, messages.BareContext):
            self.bare_contexts = {**self.bare_contexts, message.uuid: message.size}
        elif isinstance(message, messages.Probing):
            self._deadline = now() + driver.context_size.PROBE_TIMEOUT + _ANSWER_WAIT

    def _wait_until(self, done: Callable[[], bool], seconds: float) -> None:
        self._deadline = now() + seconds
        while not done() and self._receive():
            pass

    def wait_until_ready(self) -> None:
        """Wait for the sampler to start, and then a little for the driver."""
        self._wait_until(lambda: self._greeted, _LAUNCH_WAIT)
        self._wait_until(lambda: self._too_slow != NO_ANSWER, _START_WAIT)

    def job_is_on_no_gpu(self) -> bool:
        """Whether that is sure without the driver: CUDA has not started, and there is no child."""
        if self._sampler is None or self.failure or self._attached or driver.cuda().started():
            return False
        return set(_process.descendants(os.getpid())) <= {self._sampler.pid}

    def catch_up(self) -> str | None:
        """Take what has come in. Returns why the sampler should not be asked now, if so."""
        while True:
            if not self._awaiting_answer:  # else its edge was interrupted, and it has the rest of its time
                self._deadline = 0.0
            message = self._receive()
            if message is None:
                return self.failure or (NO_ANSWER if self._awaiting_answer else self._too_slow)
            self._take_late(message)

    def _take_late(self, message: messages.FromSampler) -> None:
        if isinstance(message, messages.Unmatched):
            self.send(messages.Matched(None))
        elif isinstance(message, messages.NeedContexts):
            self._awaiting_answer = False
        elif isinstance(message, messages.Answer):
            self._awaiting_answer, self.late_answer = False, message.gpus

    def check_for_news(self, time: float) -> bool:
        """Have the sampler poll now, without waiting for it. Returns whether it could be asked."""
        if self.news or self._awaiting_answer or self._too_slow or self._awaiting_check:
            return False
        self.news = self._awaiting_check = True
        self.send(messages.AnyNews(time))
        return True

    def check_found_nothing(self) -> bool:
        """Whether the sampler has said, or says in a moment, that it has no news."""
        self._wait_until(lambda: not self._awaiting_check, _CHECK_WAIT)
        return not self.news

    def _ask(self, request: messages.FromJob) -> messages.Reply | None:
        self._deadline = now() + _ANSWER_WAIT
        self.send(request)
        while message := self._receive():
            if isinstance(message, messages.Reply):
                return message
        return None

    def read(self, time: float, *, everything: bool, last: bool) -> dict[str, DriverReading] | None:
        """A fresh reading of the GPUs that have news, or of all. None if none came in time."""
        contexts = driver.cuda().contexts() if self._contexts_matter else None
        self._awaiting_answer = True
        uuids = None if contexts is None else list(contexts.values())
        reply = self._ask(messages.Read(time, uuids, everything, last))
        if isinstance(reply, messages.NeedContexts):
            self._contexts_matter = True
            return self.read(time, everything=everything, last=last)
        if isinstance(reply, messages.Unmatched) and contexts:
            reply = self._match(next(ordinal for ordinal, uuid in contexts.items() if uuid == reply.uuid))
        if not isinstance(reply, messages.Answer):
            return None
        self._awaiting_answer = False
        return reply.gpus

    def _match(self, ordinal: int) -> messages.Reply | None:
        try:
            pid = find_own_pid(ordinal, self._process_sizes)
        except BaseException:  # the sampler must not wait for ever
            self.send(messages.Matched(None))
            raise
        return self._ask(messages.Matched(pid))

    def _process_sizes(self) -> dict[int, int]:
        reply = self._ask(messages.ListProcesses())
        if not isinstance(reply, messages.ProcessSizes):
            raise GPUProbeError(NO_ANSWER)
        return reply.sizes

    def close(self) -> None:
        """End the sampler."""
        self.failure = _GAVE_UP if self.died else self.failure or "measuring has ended"
        if self._sampler:
            self._sampler.end()

    def disown(self) -> None:
        """In a forked child: let go of the parent's sampler."""
        self.failure = "measuring has ended"
        if self._sampler:
            self._sampler.disown()
