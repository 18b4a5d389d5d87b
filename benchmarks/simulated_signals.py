"""Simulated tables for the `signal` recipe: segments of any usual length, and a phone that is carried about."""

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.ndimage import gaussian_filter1d

_SHARES = {"plain": 0.3, "raised": 0.22, "rough": 0.2, "waving": 0.2, "rare ramp": 0.04, "rare dip": 0.04}
_SEQUENCES = 40


def segments_of(rows: int, seed: int) -> pd.DataFrame:
    """Six labels whose segments last about that many rows, or half as many if rare. The longer, the fainter."""
    rng, names, tables = np.random.default_rng(seed), list(_SHARES), []
    strength = 2.5 * (3 / rows) ** 0.33
    for sequence in range(_SEQUENCES):
        labels = [int(rng.integers(4))]
        while len(labels) < np.clip(12_000 // rows, 14, 400):
            shares = np.where(np.arange(len(names)) == labels[-1], 0, list(_SHARES.values()))
            labels.append(rng.choice(len(names), p=shares / shares.sum()))
        lengths = [max(1, round(rng.gamma(6, rows / (12 if "rare" in names[each] else 6)))) for each in labels]
        values = np.concatenate(
            [_segment(names[e], n, rows, strength, rng) for e, n in zip(labels, lengths, strict=True)]
        )
        drift = gaussian_filter1d(rng.normal(size=(len(values) // rows + 2, 3)), 4, axis=0)
        values += (
            np.column_stack([np.interp(np.arange(len(values)) / rows, range(len(drift)), e) for e in drift.T])
            * strength
        )
        table = pd.DataFrame(values * rng.lognormal(0, 0.05) * [1, 100, 0.01] + [0, 5000, 0], columns=["a", "b", "c"])
        tables.append(
            table.assign(sequence=f"simulated{sequence:02}", label=np.repeat(np.array(names)[labels], lengths))
        )
    return pd.concat(tables, ignore_index=True)


def _segment(
    label: str, rows: int, usual: int, strength: float, rng: np.random.Generator
) -> Float[np.ndarray, "rows 3"]:
    values, along = rng.normal(size=(rows, 3)), (np.arange(rows) + 0.5) / rows
    if label == "raised":
        values[:, 0] += 1.2 * strength
    elif label == "rough":
        values[:, 1:] *= np.exp(0.45 * strength)
    elif label == "waving":
        period = max(2.5, usual**0.5) * rng.lognormal(0, 0.1)
        values[:, 2] += 2 * strength * np.sin(2 * np.pi * (np.arange(rows) / period + rng.random()))
    elif label == "rare ramp":
        values[:, 1] += 3 * strength * along
    elif label == "rare dip":
        values[:, 0] -= 2.5 * strength * np.sin(np.pi * along)
    return values


# The direction of gravity in each posture, and of each gait its steps a second and the weights of three overtones.
_POSTURES = {"standing": (1, -0.2, 0), "sitting": (1, 0.05, 0.15), "lying": (0.1, 0.75, 0.6)}
_GAITS = {"walking": (1.8, (1, 0.45, 0.3)), "upstairs": (1.6, (1.1, 0.25, 0.2)), "downstairs": (1.9, (1.35, 0.55, 0.3))}
_RATE, _PEOPLE = 50, 30


def activities(seed: int) -> pd.DataFrame:
    """Six sensors at 50 Hz: three postures, the six changes between them, three gaits, and rows with no label."""
    rng, tables = np.random.default_rng(seed), []
    mixing = rng.normal(0, 0.15, (len(_GAITS), 3, 6)) * 0.4 + rng.normal(0, 0.15, (3, 6))
    for person in range(_PEOPLE):
        lean, pace, style = rng.normal(0, 0.1, 3), rng.lognormal(0, 0.08), rng.normal(0, 0.06, (3, 6))
        for visit in range(2):
            down = {name: np.add(usual, lean) + rng.normal(0, 0.07, 3) for name, usual in _POSTURES.items()}
            parts: list[tuple[str, np.ndarray]] = []
            before = "standing"
            for posture in [before, *rng.permutation(["sitting", "lying"]), *_POSTURES, before]:
                if posture != before:
                    parts.append(
                        (f"{before} to {posture}", _moving(down[before], down[posture], rng.gamma(12, 15), rng))
                    )
                parts.append((posture, _moving(down[posture], down[posture], rng.gamma(25, 38), rng, 0.01)))
                before = posture
            for gait in rng.permutation(np.arange(9) % 3):
                name, (steps, overtones) = list(_GAITS.items())[gait]
                parts.append(("", _moving(down["standing"], down["standing"], rng.gamma(4, 70), rng)))
                values = _moving(down["standing"], down["standing"], rng.gamma(25, 26), rng, 0.1)
                phase = np.cumsum(rng.normal(1, 0.15, len(values))) * 2 * np.pi * steps * pace / _RATE
                parts.append((name, values + np.sin(np.outer(phase, [1, 2, 3])) * overtones @ (mixing[gait] + style)))
            table = pd.DataFrame(np.concatenate([e for _, e in parts]), columns=["ax", "ay", "az", "gx", "gy", "gz"])
            labels = np.repeat([name for name, _ in parts], [len(each) for _, each in parts])
            tables.append(table.assign(sequence=f"simulated{person:02}-{visit}", subject=f"p{person}", label=labels))
    return pd.concat(tables, ignore_index=True)


def _moving(
    start: np.ndarray, end: np.ndarray, rows: float, rng: np.random.Generator, shaking: float = 0.2
) -> Float[np.ndarray, "rows 6"]:
    along = (1 - np.cos(np.linspace(0, np.pi, int(rows) + 2)))[:, None] / 2
    gravity = start + along * (end - start)
    gravity /= np.linalg.norm(gravity, axis=1, keepdims=True)
    values = np.hstack([gravity, np.cross(gravity, np.gradient(gravity, axis=0)) * _RATE])
    return (
        values
        + shaking * 2 * gaussian_filter1d(rng.normal(size=values.shape), 3, axis=0)
        + rng.normal(0, 0.005, values.shape)
    )
