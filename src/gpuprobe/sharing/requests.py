"""A request for GPUs, and the words in which it is refused."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from gpuprobe import driver
from gpuprobe._text import plural
from gpuprobe.driver import Device
from gpuprobe.errors import NoFreeGPU
from gpuprobe.sharing.entries import Entry
from gpuprobe.sharing.filters import Filters
from gpuprobe.sharing.placement import Decision, Outlook, decide
from gpuprobe.sharing.survey import survey
from gpuprobe.units import format_duration, format_size

OnWait = Callable[[str], None]
"""Called again and again while waiting, with a line that says what for."""


class Unsatisfiable(NoFreeGPU):
    """These GPUs could not serve the request even if they were idle."""


@dataclass(frozen=True)
class Request:
    """What a caller wants, and from which GPUs."""

    want: Entry
    """Its `count` is the fewest GPUs that will do."""
    filters: Filters
    read: Callable[[], Sequence[Device]]
    """Gives the GPUs to choose from, as they are now."""
    most: int | None = None
    """None takes every GPU that fits."""
    remark: str = ""
    """Follows the description of the request in messages."""
    advice: str = "allow more time with `wait`, or see `gpuprobe status`"

    def __str__(self) -> str:
        words = [str(self.want.count)]
        if self.want.whole:
            words.append("idle")
        if driver.simulated():
            words.append("simulated")
        words.append(plural(self.want.count, "GPU"))
        if self.want.size:
            words.append(f"with {format_size(self.want.size)} free")
        return " ".join(words) + self.remark

    def decide(self, entries: Mapping[str, Entry]) -> Decision:
        """Read the GPUs, and judge them beside these entries of the ledger."""
        views = survey(self.read(), entries.values())
        return decide(self.want, self.filters, views, entries.values())

    def refusal(self, decision: Decision, waited: float = 0) -> NoFreeGPU:
        """The error that says why the request was not served, and what to do."""
        outlook = decision.outlook(self.want.count)
        if outlook is Outlook.NEVER:
            known = len(decision.prospects)
            cause = decision if known >= self.want.count else f"only {known} can be used here"
            return Unsatisfiable(
                f"there can never be {self}: {cause}; ask for less, or see `gpuprobe status`"
            )
        if outlook is Outlook.AFTER_OWN_MEMORY:
            return NoFreeGPU(
                f"could not get {self}: {decision}; free some of this process's own memory first"
            )
        when = f"within {format_duration(waited)}" if waited else "now"
        return NoFreeGPU(f"could not get {self} {when}: {decision}; {self.advice}")
