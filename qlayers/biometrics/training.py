"""From a user's files to a trained network and its report."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from qlayers.biometrics.batches import Example, TrainingBatches
from qlayers.biometrics.config import BiometricsConfig
from qlayers.biometrics.identifier import Identifier, training_loss
from qlayers.biometrics.metrics import identification_errors
from qlayers.biometrics.report import report_sections
from qlayers.biometrics.splitting import Split, split_dataset
from qlayers.files.errors import counted
from qlayers.gaze.datasets import describe, read_dataset
from qlayers.gaze.recording import Dataset, Recording
from qlayers.gaze.simulator import simulate_dataset
from qlayers.runs.job import Job, PathLike, plan_job, readiness
from qlayers.runs.loop import Objective, fit
from qlayers.runs.report import write_report
from qlayers.runs.run import Run, open_run


def train(
    config: PathLike | None = None,
    data: PathLike | None = None,
    *,
    splits: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    out: PathLike | None = None,
    resume: bool = False,
    overwrite: bool = False,
) -> Run[BiometricsConfig, Identifier]:
    """Trains a network, tests it, and writes a run folder. Bad input raises `InputError` before any training.

    Args:
        config: a recipe's name or a TOML file. The default is `paper-cpu`, or `demo` without data.
        data: a DIEM folder, one recording or a manifest. Left out, the data is simulated.
        splits: a CSV that says what trains, validates and tests. Left out, the split is seeded.
        settings: config fields to override, such as `{"seed": 1, "training.steps": 500}`.
        out: the run folder. The default is a new one in `runs/`.
        resume: go on from the latest checkpoint in `out`.
        overwrite: replace the run in `out`.
    """
    job = _plan(config, data, splits=splits, settings=settings, out=out, resume=resume, overwrite=overwrite)
    dataset, notes = _read(job)
    split = split_dataset(dataset, job.splits, job.config.inputs, job.config.seed, notes)
    job.start((f"{each.subject}:{each.digest}".encode() for each in dataset.recordings), split.table())
    print(*notes, f"Run folder: {job.folder.path}", sep="\n", flush=True)
    if not job.folder.finished:
        model = Identifier.untrained(split.parts["train"], job.config)
        history = _fit(model, split, job)
        model.save(job.folder)
        _test_and_report(model, split, history, job, notes)
    run = load(job.folder.path)
    print(*(_headline(run.metrics, count) for count in run.metrics["identification_error"]), sep="\n")
    return run


def check(
    config: PathLike | None = None,
    data: PathLike | None = None,
    *,
    splits: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
) -> str:
    """Reads what `train` would, and describes it, with what training would still need. Writes nothing."""
    job = _plan(config, data, splits=splits, settings=settings)
    dataset, notes = _read(job)
    return readiness(lambda: split_dataset(dataset, job.splits, job.config.inputs, job.config.seed, notes), notes)


def load(run: PathLike) -> Run[BiometricsConfig, Identifier]:
    """Opens a finished run folder, wherever it has been moved."""
    return open_run(run, BiometricsConfig, Identifier.restore)


def _plan(config: PathLike | None, data: PathLike | None, **options: Any) -> Job[BiometricsConfig]:
    default = "demo" if data is None else "paper-cpu"
    return plan_job(BiometricsConfig, config, data, default_recipe=default, **options)


def _read(job: Job[BiometricsConfig]) -> tuple[Dataset, list[str]]:
    if job.data is None:
        dataset = simulate_dataset(**job.config.simulator.model_dump(), seed=job.config.seed)
    else:
        dataset = read_dataset(job.data)
    return dataset, [*job.heading(), describe(dataset), *dataset.notes]


def _fit(model: Identifier, split: Split, job: Job[BiometricsConfig]) -> pd.DataFrame:
    training, validation = split.parts["train"], split.parts["validation"]
    people = model.people_of(training)
    examples = [Example(*model.scaling(each), person) for each, person in zip(training, people, strict=True)]
    batches = TrainingBatches(examples, job.config.training, job.config.seed)

    def validate(_: Any) -> dict[str, float]:
        scores, truth = model.log_probabilities(validation), model.people_of(validation)
        return {
            "validation_loss": -scores[np.arange(len(truth)), truth].mean(),
            "validation_error": np.mean(scores.argmax(1) != truth),
        }

    history = fit(
        model.network,
        Objective(training_loss, batches, batches.steps_per_epoch, validate),
        job.config.training,
        seed=job.config.seed,
        checkpoints=job.folder.path / "checkpoints",
        label="training on simulated data" if job.folder.simulated else "training",
        on_evaluation=lambda history: job.folder.write_table("history.csv", pd.DataFrame(history)),
    )
    return pd.DataFrame(history)


def _test_and_report(
    model: Identifier, split: Split, history: pd.DataFrame, job: Job[BiometricsConfig], notes: list[str]
) -> None:
    test = split.parts["test"]
    scores = model.log_probabilities(test)
    estimates = identification_errors(scores, np.array(model.people_of(test)), job.config.seed)
    predictions = _predictions(model, test, scores)
    metrics = {
        "identification_error": {str(count): each.error for count, each in estimates.items()},
        "standard_error": {str(count): each.standard_error for count, each in estimates.items()},
        "people_tested": {str(count): each.people for count, each in estimates.items()},
        "chance_error": 1 - 1 / len(model.subjects),
        "validation_error": history["validation_error"].iloc[-1],
        "people": len(model.subjects),
        "people_left_out": len(split.people_left_out),
        "recordings": {part: len(recordings) for part, recordings in split.parts.items()},
        "recordings_not_in_splits": split.recordings_not_named,
        "simulated": job.folder.simulated,
        "notes": notes,
    }
    job.folder.write_table("predictions.csv", predictions)
    sections = report_sections(model, estimates, predictions, history, split.validates_on_ends)
    title = f"Who is looking: {job.recipe}"
    write_report(job.folder, title=title, headline=_headline(metrics, "1"), sections=sections, notes=notes)
    job.folder.write_json("metrics.json", metrics)


def _predictions(
    model: Identifier, recordings: Sequence[Recording], scores: Float[np.ndarray, "recordings people"]
) -> pd.DataFrame:
    columns = ("path", "start", "end", "stimulus", "subject")
    own = scores[np.arange(len(scores)), model.people_of(recordings)]
    return pd.DataFrame({name: [getattr(each, name) for each in recordings] for name in columns}).assign(
        predicted_subject=[model.subjects[person] for person in scores.argmax(1)],
        probability=np.exp(scores.max(1)),
        rank_of_subject=1 + (scores > own[:, None]).sum(1),
    )


def _headline(metrics: Mapping[str, Any], count: str) -> str:
    return (
        f"Identification error from {counted(int(count), 'test recording')}: "
        f"{metrics['identification_error'][count]:.3f} ± {metrics['standard_error'][count]:.3f} (standard error), "
        f"among {metrics['people']}{' simulated' * metrics['simulated']} people"
    )
