"""Steers a program that asked for nothing away from a card in use."""

import os
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from gpuprobe import driver
from gpuprobe.driver import Device
from gpuprobe.errors import GPUProbeError
from gpuprobe.sharing import ledger
from gpuprobe.sharing.admission import Request, admit
from gpuprobe.sharing.filters import Filters
from gpuprobe.sharing.lease import Lease
from gpuprobe.sharing.placement import Decision
from gpuprobe.sharing.survey import read_cards
from gpuprobe.sharing.variables import VISIBLE, values_for


@dataclass(frozen=True)
class Preference:
    first: Device
    """The card that is now CUDA's device 0."""
    passed_over: str | None
    """If the order was changed, why: `GPU 0 is in use by ...`."""
    lease: Lease
    """Has `first` if that was idle, else no card. Releasing it puts the environment back."""


def _freest(decision: Decision, request: Request) -> Device:
    """Of cards that are all in use. One that someone has leased whole comes last."""
    views = [verdict.view for verdict in decision.verdicts if not verdict.view.device.error]
    return max(
        views,
        key=lambda view: (
            not any(lease.whole for lease in view.rivals(request.want)),
            decision.scores[view.uuid],
        ),
        default=decision.verdicts[0].view,
    ).device


def _prefer(timeout: float) -> Preference | None:
    cards = driver.cards(timeout=timeout)
    if len(cards) < 2 or any(card.parent for card in cards):  # naming a MIG slice would hide other cards
        return None
    uuids = [card.uuid for card in driver.visible(cards)]
    want = replace(ledger.new_entry("select"), whole=True)
    if len(uuids) < 2 or any(lease.encloses(want) and uuids[0] in lease.cards for lease in ledger.leases()):
        return None
    request = Request(want, Filters(idle=True, order="best"), partial(read_cards, uuids, timeout), most=1)
    decision, ticket = request.decide(ledger.read()), ledger.Ticket()
    usual = decision.verdicts[0]
    if not usual.reason:
        request = replace(request, filters=replace(request.filters, order="first"))
    leased: list[Device] = []
    with suppress(GPUProbeError):
        leased = admit(request, ticket, wait=0) if decision.ready else []
    first = leased[0] if leased else _freest(decision, request)
    if first.uuid == uuids[0]:
        return Preference(first, None, Lease(leased, ticket))
    values = values_for([first.uuid, *(uuid for uuid in uuids if uuid != first.uuid)], cards)
    why = usual if usual.reason else replace(usual, reason="has just been leased")
    return Preference(first, str(why), Lease(leased, ticket, values))


def prefer_idle(timeout: float = 2.0) -> Preference | None:
    """If CUDA's first card is in use, put a freer one first; lease the first card if it is idle.

    It hides no card, never waits for one and never raises. It does nothing and returns None if
    CUDA_VISIBLE_DEVICES is set, CUDA has started, an ancestor has leased the first card, there are no two
    whole cards, or the driver fails or takes over `timeout` seconds to answer.
    """
    try:
        return None if VISIBLE in os.environ or driver.cuda().started() else _prefer(timeout)
    except GPUProbeError:
        return None
