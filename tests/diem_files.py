"""Simulated recordings, written as DIEM writes them."""

import numpy as np

from qlayers.gaze.simulator import simulate_dataset


def write_diem(folder, people=3, videos=2, seconds=5):
    files = []
    for each in simulate_dataset(people, videos, seconds, seed=0).recordings:
        eyes = each.samples.reshape(-1, 2, 3)
        columns = np.concatenate([np.nan_to_num(eyes), np.isfinite(eyes[..., :1])], axis=-1).reshape(-1, 8)
        file = folder / each.stimulus / "event_data" / f"{each.subject}.asc_1_{each.stimulus}.txt"
        file.parent.mkdir(parents=True, exist_ok=True)
        rows = np.column_stack([np.arange(1, len(columns) + 1), columns])
        np.savetxt(file, rows, ["%d"] + ["%.1f", "%.1f", "%.1f", "%d"] * 2, "\t", "\r\n")
        files.append(file)
    return files
