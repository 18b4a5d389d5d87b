"""Simulated recordings, written as GazeBase writes them."""

import numpy as np
import pandas as pd

from qlayers.gaze.channels import in_degrees, mean_gaze
from qlayers.gaze.simulator import as_visits, simulate_dataset


def write_gaze(file, position, rate=100):
    table = pd.DataFrame({"n": np.arange(len(position)) * 1000 // rate, "x": position[:, 0], "y": position[:, 1]})
    table.round(3).assign(val=np.isnan(position[:, 0]) * 4).to_csv(file, index=False, na_rep="NaN")
    return file


def write_gazebase(folder, people, seconds):
    """Two days of two sessions, at 100 Hz."""
    for each in as_visits(simulate_dataset(people, 4, seconds, seed=0, rate=100)).recordings:
        name = f"S_{each.day}0{each.subject[-2:]}_S{each.session}_TEX.csv"
        write_gaze(folder / name, mean_gaze(in_degrees(each)))
