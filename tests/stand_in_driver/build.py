"""Compiles the libraries in c/, once for each version of their sources."""

import fcntl
import functools
import hashlib
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

SOURCES = Path(__file__).resolve().parent / "c"
HEADER_WHEELS = {"nvidia-cuda-runtime": "cuda_runtime_api.h", "nvidia-cuda-crt": "crt/host_defines.h"}


class BuildError(Exception):
    """A tool is missing, or a library did not compile."""


@dataclass(frozen=True)
class Library:
    """One shared library. Those that call another one also need CUDA's headers."""

    file: str
    source: str
    calls: "Library | None" = None
    options: tuple[str, ...] = ()


CONTROL = Library("libstand_in_control.so", "control.c")
NVML = Library("libnvidia-ml.so.1", "nvml.c")
NVML_WITHOUT_V3 = Library("without_v3/libnvidia-ml.so.1", "nvml.c", options=("-DWITHOUT_V3",))
CUDA = Library("libcuda.so.1", "cuda.c")
RUNTIME = Library("libcudart.so.13", "cudart.c", CUDA, (f"-Wl,--version-script={SOURCES / 'cudart.map'}",))
MATH = Library("libstand_in_math.so", "math.c", RUNTIME)
CUPY = Library("libstand_in_cupy.so", "cupy.c", RUNTIME)


def compiler():
    """The command of the machine's C compiler, else of the one from pip, else None."""
    if shutil.which("cc"):
        return ["cc"]
    if find_spec("ziglang"):  # with a target it uses its own C headers, which the machine may lack
        return [sys.executable, "-m", "ziglang", "cc", "-target", f"{platform.machine()}-linux-gnu"]
    return None


def temporary_root():
    """A temporary folder that other users can reach too, since a command may change its user."""
    root = Path(tempfile.gettempdir()).resolve()
    reachable = all(folder.stat().st_mode & 0o001 for folder in (root, *root.parents))
    return root if reachable else Path("/tmp")


@functools.cache
def _cache():
    files = [Path(__file__), *sorted(SOURCES.iterdir())]
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in files) + repr(compiler()).encode())
    folder = temporary_root() / f"gpuprobe-stand-in-{os.geteuid()}-{digest.hexdigest()[:16]}"
    folder.mkdir(0o755, exist_ok=True)
    if folder.lstat().st_uid != os.geteuid():
        raise BuildError(f"{folder} belongs to another user; remove it, or set TMPDIR")
    folder.chmod(0o755)
    return folder


def _include_option(wheel, header):
    try:
        (file,) = [file for file in metadata.files(wheel) if file.match(f"include/{header}")]
    except metadata.PackageNotFoundError:
        raise BuildError(f"CUDA's headers are missing; pip install {wheel}") from None
    return f"-I{str(file.locate()).removesuffix(header)}"


def _compile(library, path):
    if not compiler():
        raise BuildError("there is no C compiler; pip install ziglang")
    command = [*compiler(), "-O2", "-shared", "-fPIC", "-pthread", f"-Wl,-soname,{path.name}"]
    command += [*library.options, SOURCES / library.source]
    if library.calls:
        command += [_include_option(*wheel) for wheel in HEADER_WHEELS.items()]
        command += [built(library.calls), f"-Wl,-rpath,{path.parent}"]
    unfinished = path.with_name(f"unfinished-{path.name}")
    result = subprocess.run([*command, "-o", unfinished], capture_output=True, text=True)
    if result.returncode:
        raise BuildError(f"{library.source} did not compile:\n{result.stderr}")
    unfinished.chmod(0o755)
    unfinished.replace(path)


def built(library):
    """The library's path. Of the processes that ask at once, one compiles it and the others wait."""
    path = _cache() / library.file
    if not path.exists():
        path.parent.mkdir(0o755, exist_ok=True)
        with open(f"{path}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not path.exists():
                _compile(library, path)
    return path
