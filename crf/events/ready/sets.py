"""The public recordings that the ready detector learns from, as traces at its rate."""

import dataclasses
import lzma
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import scipy
from jaxtyping import Bool, Int8

from crf.events.degrading import Trace
from crf.events.ready.eye import BLINK, FIXATION, PSO, PURSUIT, RATE, SACCADE
from crf.segmenting.sequences import UNKNOWN, runs_of
from qlayers.files.errors import InputError
from qlayers.gaze.screen import Screen

_SPECTRUM, _TX300 = Screen(1920, 1080, 528, 297, 650, 0.5, 0.5), Screen(1, 1, 509, 286, 650)
_GAZEBASE_FILES = 160


class Labelled(NamedTuple):
    gaze: Trace
    labels: Int8[np.ndarray, " T"]


class Noise(NamedTuple):
    """What a tracker adds to a steady eye, and NaN where it lost it."""

    gaze: Trace
    rate: float


@dataclasses.dataclass(frozen=True)
class Sets:
    irf: list[Labelled]
    hmr: list[Labelled]
    gazebase: list[Labelled]
    noises: list[Noise]

    @classmethod
    def read(cls, folder: Path) -> Self:
        def files(pattern: str) -> list[Path]:
            if not (found := sorted(folder.glob(pattern))):
                raise InputError(f"nothing here matches {pattern}. docs/detector.md says where the sets are.", folder)
            return found

        reading = files("gazebase/**/S_*_TEX.csv*")
        return cls(
            [_irf(path) for path in files("irf/*.npy*")],
            [_hmr(path) for path in files("hmr/*/eye_0.csv*")],
            [_gazebase(path) for path in reading[:: max(1, len(reading) // _GAZEBASE_FILES)]],
            [noise for path in files("trackers/validation/*.tsv*") for noise in _validation(path)]
            + [noise for path in files("trackers/tx300/*/*.tsv*") for noise in _tx300(path)],
        )


def _inside(mask: Bool[np.ndarray, " T"], before: float, after: float) -> Bool[np.ndarray, " T"]:
    """Each run without its first `before` and last `after` seconds."""
    inner = np.zeros(len(mask), bool)
    for run in runs_of(mask):
        inner[run.start + round(before * RATE) : max(0, run.stop - round(after * RATE))] = True
    return inner


def _at_rate(gaze: Trace, labels: np.ndarray, rate: float) -> Labelled:
    places = np.arange(0, len(gaze) - 1, rate / RATE)
    return Labelled(np.interp(places, np.arange(len(gaze)), gaze), labels[places.round().astype(int)].astype(np.int8))


def _irf(path: Path) -> Labelled:
    """Its coder marked far smaller oscillations and saccades than most do, so those are left open."""
    with (lzma.open if path.suffix == ".xz" else open)(path, "rb") as file:
        rows = np.load(file)
    labels = np.array([UNKNOWN, FIXATION, SACCADE, PSO, PURSUIT, BLINK])[rows["evt"]]
    gaze, labels = _at_rate(np.where(rows["status"], rows["x"] + 1j * rows["y"], np.nan), labels, 1000)
    speed = np.abs(scipy.ndimage.gaussian_filter1d(gaze, 0.8, order=1)) * RATE
    for run in runs_of(labels == PSO):
        last_swing = np.flatnonzero(speed[run] >= max(18, 0.4 * speed[run].max())).max(initial=-1)
        labels[run][last_swing + 2 :] = UNKNOWN
    for label, least in ((PSO, 0.2), (SACCADE, 0.4)):
        for run in runs_of(labels == label):
            if np.abs(gaze[run] - gaze[run.start - 1]).max() < least:
                labels[run] = UNKNOWN
    return Labelled(gaze, labels)


def _gazebase(path: Path) -> Labelled:
    """The tracker's own labels hold only away from their edges. It calls the lid's movement a saccade."""
    rows = pd.read_csv(path)
    gaze, marked = _at_rate((rows["x"] + 1j * rows["y"]).to_numpy(), rows["lab"].fillna(0).to_numpy(), 1000)
    labels = np.where(_inside(marked == 1, 0.024, 0.006), FIXATION, UNKNOWN).astype(np.int8)
    for run in runs_of(marked != 1):
        own = marked[run]
        if (own == -1).any():
            labels[run] = BLINK if len(own) < 0.7 * RATE and np.isnan(gaze[run]).sum() > 0.03 * RATE else UNKNOWN
        elif (own == 2).all() and len(own) < 0.08 * RATE and abs(gaze[run][-1] - gaze[run][0]) > 1:
            speed = np.abs(np.diff(gaze[run]))
            core = next(each for each in runs_of(speed > 0.3 * speed.max()) if each.stop > speed.argmax())
            labels[run][core.start + 1 : core.stop] = SACCADE
    return Labelled(gaze, labels)


def _hmr(path: Path) -> Labelled:
    """Its saccades are marked wide, and not within pursuit, so only the calm inside of slow events counts."""
    rows = pd.read_csv(path, sep="\t")
    gaze = (rows["X_coord"] + 1j * rows["Y_coord"]).to_numpy()
    codes = rows["Pattern"].map({"F": FIXATION, "S": SACCADE, "P": PURSUIT, "B": BLINK}).to_numpy()
    gaze, marked = _at_rate(gaze, codes, 200)
    gaze *= 6 / np.std(gaze[marked == FIXATION])  # it is not calibrated; its targets spread over about this much
    speed = np.abs(scipy.ndimage.gaussian_filter1d(gaze, 3, order=1)) * RATE
    calm = _inside(speed < 15 + 2 * scipy.ndimage.median_filter(speed, RATE // 4), 0.03, 0.012)
    labels = np.where(_inside(marked == BLINK, 0.04, 0.04) & ~calm, BLINK, UNKNOWN).astype(np.int8)
    for label in (FIXATION, PURSUIT):
        labels[_inside(marked == label, 0.1, 0.05) & calm] = label
    return Labelled(gaze, labels)


def _validation(path: Path) -> list[Noise]:
    rows = pd.read_csv(path, sep="\t")
    rate = 1000 / rows["timestamp"].diff().median()
    eyes = [
        _SPECTRUM.degrees(rows[[f"{eye}_x", f"{eye}_y"]].to_numpy()) for eye in ("left", "right") if f"{eye}_x" in rows
    ]
    return _residuals(eyes, rate)


def _tx300(path: Path) -> list[Noise]:
    rows, eyes = pd.read_csv(path, sep="\t"), []
    for eye in "LR":
        position = rows[[f"{eye}GazePos2dx", f"{eye}GazePos2dy"]].where(rows[f"{eye}Validity"] < 2, axis=0)
        eyes.append(_TX300.degrees(position.to_numpy()))
    return _residuals(eyes, 300)


def _residuals(eyes: list[np.ndarray], rate: float) -> list[Noise]:
    """Each eye and their mean, less a running median, and without the moments at which that moves fast."""
    noises, window = [], max(5, round(0.12 * rate))
    for position in [*eyes, np.mean(eyes, 0)][: 2 * len(eyes) - 1]:
        table = pd.DataFrame(position)
        slow = table.rolling(window, min_periods=1, center=True).median()
        moves = np.hypot(*slow.diff(window // 4).to_numpy().T) > 0.4
        steady = ~scipy.ndimage.maximum_filter1d(moves, window)
        rest = (table - slow).to_numpy()[steady] @ [1, 1j]
        if np.isfinite(rest).sum() > rate / 2:
            noises.append(Noise(rest, rate))
    return noises
