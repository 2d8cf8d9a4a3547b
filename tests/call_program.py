"""Calls one function of a program and shows its result: call_program.py FILE FUNCTION [JSON_ARGUMENT...]"""

import importlib
import json
import sys
from pathlib import Path

from program_tools import show


def main(file, function, *arguments):
    path = Path(file)
    sys.path.insert(0, str(path.parent))  # so that it can import its siblings, and multiprocessing finds it
    program = importlib.import_module(path.stem)
    show(getattr(program, function)(*map(json.loads, arguments)))


if __name__ == "__main__":
    main(*sys.argv[1:])
