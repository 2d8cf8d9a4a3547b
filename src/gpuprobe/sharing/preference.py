"""Steers a program that asked for nothing away from a GPU in use."""

import os
from dataclasses import dataclass, replace
from functools import partial

import msgspec

from gpuprobe import driver
from gpuprobe.driver import Device
from gpuprobe.errors import GPUProbeError
from gpuprobe.sharing import ledger
from gpuprobe.sharing.admission import admit
from gpuprobe.sharing.entries import Entry
from gpuprobe.sharing.filters import Filters
from gpuprobe.sharing.lease import Lease
from gpuprobe.sharing.placement import Decision
from gpuprobe.sharing.requests import Request
from gpuprobe.sharing.survey import read_gpus
from gpuprobe.sharing.variables import VISIBLE, values_for


@dataclass(frozen=True)
class Preference:
    """What `prefer_idle` did."""

    first: Device
    """The GPU that is now CUDA's device 0."""
    passed_over: str | None
    """If the order was changed, why: `GPU 0 is in use by ...`."""
    lease: Lease
    """Has `first` if that was idle, else no GPU. Releasing it puts the environment back."""


def _freest(decision: Decision, request: Request) -> Device:
    """Of GPUs that are all in use. One that someone has leased whole comes last."""
    views = [prospect.view for prospect in decision.prospects if not prospect.view.device.error]
    return max(
        views,
        key=lambda view: (
            not any(lease.whole for lease in view.rivals(request.want)),
            decision.scores[view.uuid],
        ),
        default=decision.prospects[0].view,
    ).device


def _has_a_choice(uuids: list[str], want: Entry) -> bool:
    """Not with one GPU, and not if an ancestor has leased the first one for this job."""
    if len(uuids) < 2:
        return False
    return not any(lease.encloses(want) and uuids[0] in lease.cards for lease in ledger.leases())


def _lease_if_idle(request: Request, decision: Decision, ticket: ledger.Ticket) -> list[Device]:
    """The usual first GPU if it is idle, else the best idle one, else none."""
    if not decision.ready:
        return []
    if not decision.prospects[0].reason:
        request = replace(request, filters=replace(request.filters, order="first"))
    try:
        return admit(request, ticket, wait=0)
    except GPUProbeError:
        return []


def _prefer(timeout: float) -> Preference | None:
    gpus = driver.gpus(timeout=timeout)
    if len(gpus) < 2 or any(gpu.parent for gpu in gpus):  # naming a MIG slice would hide other GPUs
        return None
    uuids = [gpu.uuid for gpu in driver.visible(gpus)]
    want = msgspec.structs.replace(ledger.new_entry("select"), whole=True)
    if not _has_a_choice(uuids, want):
        return None
    request = Request(want, Filters(idle=True, order="best"), partial(read_gpus, uuids, timeout), most=1)
    decision = request.decide(ledger.read())
    ticket = ledger.Ticket()
    leased = _lease_if_idle(request, decision, ticket)
    first = leased[0] if leased else _freest(decision, request)
    if first.uuid == uuids[0]:
        return Preference(first, None, Lease(leased, ticket))
    uuids.remove(first.uuid)
    values = values_for([first.uuid, *uuids], gpus)
    usual = decision.prospects[0]
    why = replace(usual, reason=usual.reason or "has just been leased")
    return Preference(first, str(why), Lease(leased, ticket, values))


def prefer_idle(timeout: float = 2.0) -> Preference | None:
    """If CUDA's first GPU is in use, put a freer one first; lease the first GPU if it is idle.

    It hides no GPU, never waits for one and never raises. It does nothing and returns None if
    CUDA_VISIBLE_DEVICES is set, CUDA has started, an ancestor has leased the first GPU, there are no two
    whole GPUs, or the driver fails or takes over `timeout` seconds to answer.
    """
    try:
        return None if VISIBLE in os.environ or driver.cuda().started() else _prefer(timeout)
    except GPUProbeError:
        return None
