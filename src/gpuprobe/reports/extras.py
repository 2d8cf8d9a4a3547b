"""Says at once which optional package an output lacks."""

from importlib.util import find_spec

from gpuprobe.errors import GPUProbeError


def _require(output: str, packages: tuple[str, ...], install: str) -> None:
    if missing := [package for package in packages if find_spec(package) is None]:
        raise GPUProbeError(f"{output} needs {' and '.join(missing)}; run: pip install {install}")


def require_html() -> None:
    """Raise GPUProbeError unless `write_html` has what it needs. Imports nothing."""
    _require("the HTML report", ("plotly", "jinja2"), "'gpuprobe[html]'")


def require_tensorboard() -> None:
    """Raise GPUProbeError unless `write_tensorboard` has what it needs. Imports nothing."""
    _require("the TensorBoard timeline", ("tensorboard",), "tensorboard")
