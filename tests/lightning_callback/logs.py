"""Reads back what a job logged and printed."""

import json
import re

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


def events(folder):
    return EventAccumulator(str(folder), size_guidance={"scalars": 0, "tensors": 0}).Reload()


def curves(folder):
    """Each tag's values by step. No step may have two."""
    read = events(folder)
    found = {tag: {point.step: point.value for point in read.Scalars(tag)} for tag in read.Tags()["scalars"]}
    assert all(len(found[tag]) == len(read.Scalars(tag)) for tag in found if tag.startswith("gpu/"))
    return found


def peaks(folder):
    """Each stage's highest point."""
    return {
        tag.split("/")[1]: max(values.values())
        for tag, values in curves(folder).items()
        if re.fullmatch("gpu/.*/peak_mib", tag)
    }


def rows(text):
    """The printed table's cells after the time, by stage."""
    lines = re.findall(r"^(?:sanity_check|train|validate|test|predict)  .*", text, re.MULTILINE)
    return {cells[0]: cells[2:] for cells in (re.split(r"  +", line) for line in lines)}


def shown(result):
    """What the program's function returned."""
    return json.loads(result.stdout.splitlines()[-1])
