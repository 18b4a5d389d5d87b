"""What to say of a table of no known format: its columns, and a `[columns]` block to start from."""

import json
import re

import numpy as np
import pandas as pd

from qlayers.files.errors import some_of
from qlayers.files.headers import Header, guess_header
from qlayers.gaze.clock import RATES
from qlayers.gaze.names import eyes_among
from qlayers.gaze.settings import PER_SECOND

_NO_GAZE = {"origin", "head", "target", "tar", "mouse", "fixation", "acc", "gyro", "size", "diameter"}


def table_advice(head: list[str]) -> str:
    """Empty if this is no table of numbers."""
    if (header := guess_header(head)) is None:
        return ""
    names = [name or f"#{place}" for place, name in enumerate(header.names, 1)]
    guesses = _guesses(names) if any(header.names) else dict(zip(("time", "x", "y"), names, strict=False))
    listed = f"Its columns are {some_of((name[:60] for name in names), 60)}."
    if not any(role.endswith("x") for role in guesses):
        listed += " It seems to have no gaze position, as x and y."
        guesses |= {"x": "", "y": ""}
    time = guesses.pop("time", "")
    fields = {"time": time, "time_unit": _unit(head, header, names.index(time)) if time else ""} | guesses
    block = "".join(f"\n{field} = {json.dumps(name, ensure_ascii=False)}" for field, name in fields.items())
    units = "" if any(role.endswith("z") for role in guesses) else '\nunits = ""  # pixels, degrees or fractions'
    return f"{listed} Or start a file for --config from these guesses:\n\n[columns]{block}{units}"


def _guesses(names: list[str]) -> dict[str, str]:
    guesses: dict[str, str] = {}
    worded = {name: re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", re.sub("[23][dD]", " ", name)) for name in names}
    for name in sorted(names, key=lambda name: "gaze" not in name.casefold()):
        words = {word.casefold() for word in worded[name]}
        words |= {letter for word in words & {"lx", "ly", "rx", "ry", "gx", "gy"} for letter in word}
        eye = "left_" if words & {"left", "l"} else "right_" if words & {"right", "r"} else ""
        axes = sorted(words & {"x", "y", "z"})
        if "pupil" in words and not axes:
            guesses.setdefault(f"{eye}pupil", name)
        elif axes and not words & (_NO_GAZE | {"pupil"}):
            guesses.setdefault(eye + axes[0], name)
        elif words & {"time", "timestamp", "timestamps"} or words in ({"t"}, {"n"}, {"ts"}, {"ms"}):
            guesses.setdefault("time", name)
        elif name.casefold() in ("eye", "trial", "subject", "stimulus"):
            guesses[name.casefold()] = name
    paired = eyes_among(guesses)
    return {role: name for role, name in guesses.items() if role[-1] not in "xyz" or role[:-1] in paired}


def _unit(head: list[str], header: Header, place: int) -> str:
    """The one that gives a tracker's rate."""
    separator = header.separator.strip(" ") or None
    cells = ["".join(line.split(separator)[place : place + 1]).replace(",", ".") for line in head[header.line :][:500]]
    steps = pd.to_numeric(pd.Series(cells), errors="coerce").dropna().diff()
    step = steps[steps > 0].median() if (steps > 0).any() else np.inf
    return next((unit for unit, count in PER_SECOND.items() if RATES[0] < count / step <= RATES[1]), "")
