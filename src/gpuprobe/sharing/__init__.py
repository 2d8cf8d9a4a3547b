"""Selecting, waiting for and holding GPUs, on one ledger of leases that all users of a machine share.

For programs: `select`, `rank` and `hold`. For test runners and launchers: `claim` leases given cards after
CUDA has started, `prefer_idle` reorders the cards, `environment` points a new process at cards, and
`leases` and `queue` list the ledger.
"""

from gpuprobe.sharing.admission import OnWait, Unsatisfiable
from gpuprobe.sharing.claims import claim
from gpuprobe.sharing.entries import Entry
from gpuprobe.sharing.filters import ORDERS, find_cards
from gpuprobe.sharing.holds import Hold, hold
from gpuprobe.sharing.lease import Lease
from gpuprobe.sharing.ledger import folder, leases, queue
from gpuprobe.sharing.preference import Preference, prefer_idle
from gpuprobe.sharing.selection import CudaStarted, Query, rank, select, usable
from gpuprobe.sharing.variables import environment, visible_value

__all__ = [
    "ORDERS",
    "CudaStarted",
    "Entry",
    "Hold",
    "Lease",
    "OnWait",
    "Preference",
    "Query",
    "Unsatisfiable",
    "claim",
    "environment",
    "find_cards",
    "folder",
    "hold",
    "leases",
    "prefer_idle",
    "queue",
    "rank",
    "select",
    "usable",
    "visible_value",
]
