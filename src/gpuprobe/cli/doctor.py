"""`gpuprobe doctor`"""

import platform
from collections.abc import Iterator
from contextlib import suppress

import click

from gpuprobe._text import printable
from gpuprobe.cli.console import show

_PACKAGES = (
    "gpuprobe",
    "nvidia-ml-py",
    "pytest",
    "pytest-xdist",
    "torch",
    "lightning",
    "pytorch-lightning",
    "jax",
)
_ROOM = "2GiB"


def _versions() -> Iterator[str]:
    from importlib import metadata

    for name in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            yield f"{name} {metadata.version(name)}"


@click.command(short_help="Check what can be measured on this machine.")
def doctor() -> None:
    """Print versions, then measure known allocations to show what is exact on this machine.

    It takes a few seconds and 2 GiB on one GPU.

    \b
    Examples:
      gpuprobe doctor
      CUDA_VISIBLE_DEVICES=3 gpuprobe doctor
    """
    from gpuprobe import driver, sharing
    from gpuprobe.cli.tables import echo, table
    from gpuprobe.cli.trials import attribution, trials

    def fact(name: str, value: object) -> None:
        show(f"{name:<9}{printable(str(value))}")

    fact("Python", f"{platform.python_version()} on {platform.system()} {platform.machine()}")
    fact("packages", ", ".join(_versions()))
    gpus = driver.gpus()
    fact("driver", driver.monitor().version())
    for gpu in gpus:
        fact("GPU", f"{gpu.label}: {gpu.error or gpu.name}")
    with sharing.Query(free=_ROOM, allow_unknown=True).lease() as lease:
        fact("leases", sharing.folder() + ("" if sharing.leases() else " cannot be used"))
        fact("trials", f"on {lease}")
        show()
        echo(table(["trial", "expected", "measured", "verdict"], trials()))
        show(f"\n{attribution(lease.devices[0])}")
