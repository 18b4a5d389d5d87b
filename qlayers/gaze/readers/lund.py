"""Recordings of the Lund 2013 data set (Andersson, Larsson, Holmqvist, Stridh and Nyström, 2017), as MAT files."""

import re
import zlib
from pathlib import Path
from typing import Literal

import numpy as np
from jaxtyping import Float
from scipy.io import loadmat, matlab

from qlayers.files.errors import InputError
from qlayers.files.text import LARGEST_WHOLE_FILE, refuse_size
from qlayers.gaze.labels import coded_events
from qlayers.gaze.names import MEAN_GAZE
from qlayers.gaze.recording import Recording
from qlayers.gaze.screen import Screen

FILE_NAME = re.compile(r"(?P<subject>[^._][^_]*)_(?P<stimulus>.+)_labelled_(?P<coder>.+)\.mat", re.IGNORECASE)
_PLAIN, _COMPRESSED = 14, 15  # the types of a MAT file's variables
_EVENTS = {0: None, 1: "fixation", 2: "saccade", 3: "pso", 4: "pursuit", 5: "blink", 6: None}


def read_lund(file: Path, name: str) -> Recording:
    """Reads one file, which the user calls `name`. Subject, stimulus and coder come from its name, if it tells them."""
    try:
        _refuse_large(file)
        trial = loadmat(file, simplify_cells=True)["ETdata"]
        rows = np.array(trial["pos"], float, ndmin=2)
        position, codes = rows[:, 3:5], rows[:, 5]
        sizes = np.hstack([trial["screenRes"], 1e3 * trial["screenDim"], 1e3 * trial["viewDist"]])
        rate = _rate(rows[:, 0], float(trial["sampFreq"]))
    except InputError:
        raise
    except (matlab.MatReadError, zlib.error, OSError, ValueError, LookupError, TypeError, NotImplementedError):
        raise InputError(
            "this is not a whole MAT file of Lund 2013, which has ETdata with pos (six columns), screenRes, screenDim, "
            "viewDist and sampFreq. Copy it again, or save it with -v7.",
            file,
        ) from None
    if not all(0 < number < np.inf for number in (*sizes, rate)):
        raise InputError("screenRes, screenDim, viewDist and sampFreq must be positive. Correct them.", file)

    screen = Screen(*sizes.tolist())
    missing = ~np.isfinite(position).all(1) | (position == 0).all(1)
    samples = np.where(missing[:, None], np.nan, position).astype(np.float32)
    named = FILE_NAME.fullmatch(file.name)
    subject, stimulus, coder = named.groups() if named else ("", "", "")
    events = {coder.upper() or "unnamed": coded_events(codes, _EVENTS, name)}
    return Recording(samples, MEAN_GAZE, rate, name, subject, stimulus, screen=screen, events=events)


def _refuse_large(file: Path) -> None:
    """SciPy would unpack a variable of any size. Each states its own, in its first eight bytes."""
    stored, unpacked = file.stat().st_size, 0
    with file.open("rb") as stream:
        order: Literal["big", "little"] = "big" if stream.read(128).endswith(b"MI") else "little"
        while int.from_bytes((tag := stream.read(8))[:4], order) in (_PLAIN, _COMPRESSED):
            end = stream.tell() + int.from_bytes(tag[4:], order)
            if int.from_bytes(tag[:4], order) == _COMPRESSED:
                tag = zlib.decompressobj().decompress(stream.read(1024), 8)
            unpacked += int.from_bytes(tag[4:], order)
            stream.seek(end)
    refuse_size(file, stored, unpacked, LARGEST_WHOLE_FILE)


def _rate(microseconds: Float[np.ndarray, " T"], stated: float) -> float:
    """Some trials at 200 Hz state 500, and others have no times."""
    steps = np.diff(microseconds)
    steps = steps[(steps >= 200) & (steps <= 2e5)]
    return float(round(1e6 / np.median(steps))) if len(steps) > len(microseconds) / 2 else stated
