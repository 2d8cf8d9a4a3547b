"""Selecting, waiting for and holding GPUs, on one ledger of leases that all users of a machine share.

For programs: `select`, `rank` and `hold`. For test runners and launchers: `claim` leases given GPUs after
CUDA has started, `prefer_idle` reorders the GPUs, `environment` points a new process at GPUs, and
`leases` and `queue` list the ledger.

Each of them makes a request (`requests`). `survey` joins the GPUs' readings with the `ledger`, `placement`
decides as a pure function of that, and `admission` writes the lease or waits.
"""

from gpuprobe.sharing.arguments import find_gpus
from gpuprobe.sharing.claims import claim
from gpuprobe.sharing.entries import Entry
from gpuprobe.sharing.filters import ORDERS
from gpuprobe.sharing.holds import Hold, hold
from gpuprobe.sharing.lease import Lease
from gpuprobe.sharing.lease_files import folder
from gpuprobe.sharing.ledger import leases, queue
from gpuprobe.sharing.preference import Preference, prefer_idle
from gpuprobe.sharing.query import CudaStarted, Query, usable
from gpuprobe.sharing.requests import OnWait, Unsatisfiable
from gpuprobe.sharing.selection import rank, select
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
    "find_gpus",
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
