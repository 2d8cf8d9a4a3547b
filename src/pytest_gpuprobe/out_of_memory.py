"""Recognises a failure for lack of GPU memory, whichever library or worker process raised it."""

import re
import subprocess

import pytest

_WORDS = re.compile(
    "|".join(
        [
            r"\b(CUDA|GPU|RESOURCE_EXHAUSTED)\b.{0,80}out.of.memory|CUDA_ERROR_OUT_OF_MEMORY",
            r"(?<!java\.lang\.)(?<!ray\.exceptions\.)OutOfMemoryError:|gpuprobe\.errors\.OutOfMemory:",
            r"cudaErrorMemoryAllocation|Allocation on device",
            r"CU(BLAS|DNN|SOLVER|SPARSE|TENSOR|FFT|RAND)_\w*ALLOC(ATION)?_FAILED(?<!HOST_ALLOCATION_FAILED)",
            r"RESOURCE_EXHAUSTED.{0,80}Failed to allocate",  # XLA
            r"OOM when allocating tensor.*GPU",  # TensorFlow
            r"Failed to CUDA calloc",  # NCCL
            r"Failed to allocate memory for requested buffer",  # ONNX Runtime
        ]
    ),
    re.IGNORECASE,
)
_TRACEBACK = re.compile(r"Traceback \(most recent call last\)\S*\n(?:[ \t].*\n)+")
_DEEPEST_CAUSE = 20
_MESSAGE_ATTRIBUTES = ("_message", "traceback_str")
"""Where TensorFlow and Ray keep an error's text."""


def is_out_of_memory(error: BaseException | None, stderr: str = "", depth: int = 0) -> bool:
    """Whether `error`, or its cause, means that a GPU's memory ran out.

    A failed assertion never does, whatever it quotes or follows. `stderr` is the test's, and serves for a
    child process whose output was not captured.
    """
    if error is None or depth > _DEEPEST_CAUSE or isinstance(error, AssertionError | pytest.fail.Exception):
        return False
    members = getattr(error, "exceptions", None)
    if members and isinstance(members, tuple | list):
        return all(is_out_of_memory(member, stderr, depth + 1) for member in members)
    if any(map(_says_so, _texts(error, stderr))):
        return True
    return is_out_of_memory(error.__cause__, stderr, depth + 1)


def _texts(error: BaseException, stderr: str) -> list[object]:
    """Everything in which an error may name its cause."""
    if isinstance(error, subprocess.CalledProcessError):
        return [error.stderr, error.output, stderr]
    class_names = [f"{kind.__module__}.{kind.__name__}:" for kind in type(error).__mro__]
    messages = [vars(error).get(name) for name in _MESSAGE_ATTRIBUTES]
    return [*error.args, *class_names, *messages]


def _says_so(text: object) -> bool:
    """Of a worker process's traceback only the last error counts, and not the code that it quotes."""
    if isinstance(text, bytes):
        text = text.decode(errors="replace")
    if not isinstance(text, str):
        return False
    last_error = _TRACEBACK.split(text)[-1]
    return not last_error.startswith("AssertionError") and bool(_WORDS.search(last_error))


def mark_report(report: pytest.TestReport) -> None:
    """Have a report tell the controller that its test ran out of GPU memory."""
    vars(report)["gpu_out_of_memory"] = True


def is_marked(report: pytest.TestReport) -> bool:
    """Whether `mark_report` was called on it."""
    return hasattr(report, "gpu_out_of_memory")
