"""Simulated recordings, written as GazeCom writes them."""

import numpy as np

from qlayers.gaze.simulator import simulate_dataset

HEADER = """@RELATION gaze_labels

%@METADATA width_px 1280
%@METADATA height_px 960.0
%@METADATA width_mm 400
%@METADATA height_mm 300
%@METADATA distance_mm 627

@ATTRIBUTE time INTEGER
@ATTRIBUTE x NUMERIC
@ATTRIBUTE y NUMERIC
@ATTRIBUTE confidence NUMERIC

@DATA
"""


def write_gazecom(folder, people=3, videos=2, seconds=5, rate=100):
    files = []
    for each in simulate_dataset(people, videos, seconds, seed=0, rate=rate).recordings:
        position = (each.samples[:, :2] + each.samples[:, 3:5]) / 2
        rows = np.column_stack([np.arange(len(position)) * 1e6 / rate, np.nan_to_num(position), position[:, 0] > 0])
        file = folder / each.stimulus / f"{each.subject}_{each.stimulus}.arff"
        file.parent.mkdir(parents=True, exist_ok=True)
        np.savetxt(file, rows, "%d,%.1f,%.1f,%d", header=HEADER, comments="")
        files.append(file)
    return files
