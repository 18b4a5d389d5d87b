"""What a few labelled minutes of GazeCom gain: from the ready detector, and from random weights.

python -m benchmarks.events_tuning --data gazecom/ [--minutes 1 5] [--steps N] [--validation]

The minutes are whole recordings of the training videos in benchmarks/splits/gazecom.csv, drawn at random. Finished runs
in --out are not trained again.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.events_baselines import SHOWN
from crf import events
from qlayers import InputWarning, gaze

SECONDS_A_RECORDING, VALIDATION_RECORDINGS = 20, 80
SPLITS = Path(__file__).parent / "splits" / "gazecom.csv"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="GazeCom, with a folder for each video")
    parser.add_argument("--minutes", type=int, nargs="+", default=[1, 5])
    parser.add_argument("--steps", type=int, default=500)
    parser.add_argument(
        "--validation", action="store_true", help="score other training recordings, not the test videos"
    )
    parser.add_argument("--out", type=Path, default=Path("runs/events-tuning"))
    options = parser.parse_args()
    warnings.simplefilter("ignore", InputWarning)
    videos = pd.read_csv(SPLITS).groupby("split")["stimulus"].agg(list)
    files = sorted(file for video in videos["train"] for file in (options.data / video).iterdir())
    files = [files[index] for index in np.random.default_rng(0).permutation(len(files))]
    scored = files[-VALIDATION_RECORDINGS:] if options.validation else [options.data / each for each in videos["test"]]
    test = gaze.read(scored, even=False)

    def show(name: str, f1: "pd.Series | dict") -> None:
        print(f"| {name} | {', '.join(f'{f1.get(label, 0):.3f}' for label in SHOWN)} |", flush=True)

    budget = {"split.validation_share": 0, "training.epochs": 0, "training.steps": options.steps}
    print("| | F1 of fixation, saccade, pursuit |\n|---|---|")
    show("ready, without oscillations", events.score(test, leave_out="pso").set_index("trial_type")["f1"])
    for minutes in options.minutes:
        training = gaze.read(files[: minutes * 60 // SECONDS_A_RECORDING], even=False)
        parts = {each.path: "train" for each in training} | {each.path: "test" for each in test}
        inputs: dict = {"data": training + test, "splits": pd.DataFrame(parts.items(), columns=["path", "split"])}
        for recipe in ("events-tuned", "events"):
            out = options.out / f"{recipe}-{minutes}"
            run = events.train(recipe, **inputs, settings=budget, out=out, resume=out.exists())
            show(f"{recipe}, {minutes} min", run.metrics["f1"])


if __name__ == "__main__":
    main()
