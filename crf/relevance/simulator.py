"""Simulated readers of simulated questions, in the layout of the challenge's table.

A reader goes down ten titles, reads relevant ones a little longer, looks back at some, and mostly ends on the
correct one. The features are computed from those fixations.
"""

import numpy as np
import pandas as pd

from crf.relevance.columns import FEATURES

_TITLES = [0] * 5 + [1] * 4 + [2]
_WORD_WIDTH, _LINE_HEIGHT = 130.0, 70.0


def simulate_challenge(assignments: int, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    readings = [_read_titles(rng).assign(assgNo=number) for number in range(1, assignments + 1)]
    return _with_features(pd.concat(readings, ignore_index=True), rng)


def _read_titles(rng: np.random.Generator) -> pd.DataFrame:
    labels, words = rng.permutation(_TITLES), rng.integers(4, 9, len(_TITLES))
    correct, pace = labels.argmax(), rng.lognormal(0, 0.15)
    seen = np.arange(len(labels) if rng.random() < 0.6 else correct + 1)
    seen = seen[(rng.random(len(seen)) < 0.9) | (seen == correct)]
    again = rng.permutation(seen[rng.random(len(seen)) < np.array([0.1, 0.35, 0.5])[labels[seen]]])
    rows = []
    for title in [*seen, *again, *([correct] if rng.random() < 0.8 else [])]:
        label = labels[title]
        read = 1 + rng.binomial(words[title] - 1, (0.2, 0.33, 0.45)[label])
        for word in np.sort(rng.choice(words[title], read, replace=False)):
            duration = round(pace * rng.gamma(7, (24, 25, 27)[label]))
            rows.append((title + 1, word + 1, words[title], label, duration, rng.normal(0.15 + 0.02 * label, 0.1)))
    return pd.DataFrame(rows, columns=["titleNo", "wordNo", "nWordsInTitle", "label", "meanFixDur", "pupilDiamMax"])


def _with_features(rows: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    def neighbour(values: pd.Series, steps: int = 1) -> pd.Series:
        return values.groupby(rows["assgNo"]).shift(steps)

    def of_word(values: pd.Series, how: str) -> pd.Series:
        return values.groupby([rows["assgNo"], rows["titleNo"], rows["wordNo"]]).transform(how)

    count = pd.Series(1 + rng.poisson(0.15, len(rows)))
    duration, landing = rows["meanFixDur"], pd.Series(rng.uniform(5, _WORD_WIDTH, len(rows)))
    total = duration * count
    x, y = rows["wordNo"] * _WORD_WIDTH + landing, rows["titleNo"] * _LINE_HEIGHT
    saccade = np.hypot(x - neighbour(x), y - neighbour(y))
    revisit = rows.duplicated(["assgNo", "titleNo", "wordNo"])
    leaves_backwards = neighbour(revisit.astype(float), -1).fillna(0)
    features = {
        "fixcount": count,
        "firstPassCnt": of_word(count, "first"),
        "P1stFixation": of_word(1 - neighbour(revisit.astype(float)).fillna(0), "first"),
        "P2stFixation": of_word(revisit, "max"),
        "prevFixDur": of_word(neighbour(duration).fillna(0), "first"),
        "firstfixDur": of_word(duration, "first"),
        "firstPassFixDur": of_word(total, "first"),
        "nextFixDur": of_word(neighbour(duration, -1).fillna(0), "first"),
        "firstSaccLen": saccade,
        "lastSaccLen": neighbour(saccade, -1),
        "prevFixPos": (x - landing - neighbour(x)).abs(),
        "landingPos": landing,
        "leavingPos": np.where(count > 1, rng.uniform(5, _WORD_WIDTH, len(rows)), landing),
        "totalFixDur": total,
        "nRegressFrom": of_word(leaves_backwards, "sum"),
        "regressLen": of_word(leaves_backwards * neighbour(total, -1), "sum"),
        "nextWordRegress": of_word(neighbour(leaves_backwards, -1), "max"),
        "regressDur": of_word(total.where(revisit, 0), "sum"),
        "pupilDiamLag": neighbour(rows["pupilDiamMax"], -2),
        "timePrtctg": total / total.groupby(rows["assgNo"]).transform("sum"),
    }
    rows = rows.assign(**features).fillna(0).astype(dict.fromkeys(FEATURES, float))
    return rows[["assgNo", *FEATURES, "nWordsInTitle", "titleNo", "wordNo", "label"]]
