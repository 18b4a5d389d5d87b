"""Trains the ready detector anew, and replaces its weights. docs/detector.md says what the folder must hold."""

import sys
import tempfile
from pathlib import Path

from crf.events.adaptive import adaptive_signal
from crf.events.ready.scenes import CODER, scenes
from crf.events.ready.sets import Sets
from crf.events.ready.weights import CONFIG, FRONT, NAMES, WEIGHTS
from crf.segmenting.fitting import fit_segmenter
from qlayers.files.progress import progress_bar
from qlayers.runs.checkpoints import save_weights
from qlayers.runs.exits import exit_statuses
from qlayers.runs.flags import Parser
from qlayers.runs.loop import Fitting

SCENES = 8000


def build(data: Path, out: Path, steps: int, count: int) -> None:
    config = CONFIG.model_copy(update={"training": CONFIG.training.model_copy(update={"steps": steps})})
    signals = []
    with progress_bar("scenes", total=count, unit="scene") as bar:
        for scene in scenes(Sets.read(data), count, config.seed):
            signals.append(adaptive_signal(scene, FRONT.rate, scene.events[CODER]))
            bar.update()
    with tempfile.TemporaryDirectory() as checkpoints:
        model, _ = fit_segmenter(signals, [], FRONT, NAMES, config, Fitting(Path(checkpoints), "ready detector"))
    save_weights(out, model.network)


if __name__ == "__main__":
    parser = Parser("python -m crf.events.ready", __doc__, "--data data/")
    parser.add_argument("--data", type=Path, required=True, help="the folder with irf, hmr, trackers and gazebase")
    parser.add_argument("--out", type=Path, default=WEIGHTS, help="the file to write (default: the package's own)")
    parser.add_argument("--steps", type=int, default=CONFIG.training.steps, help="gradient steps")
    parser.add_argument("--scenes", type=int, default=SCENES, help="how many to train on, of 8 s each")
    with exit_statuses(parser.prog):
        parsed = parser.parse_args(sys.argv[1:])
        build(parsed.data, parsed.out, parsed.steps, parsed.scenes)
