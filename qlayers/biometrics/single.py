"""One method in one run folder: fitting and storing it, then testing it and writing its report."""

from qlayers.biometrics.config import BiometricsConfig
from qlayers.biometrics.evaluation import Evaluation, headlines
from qlayers.biometrics.identifier import Identifier
from qlayers.biometrics.report import result_sections, training_sections
from qlayers.biometrics.splitting import Split
from qlayers.runs.job import Job
from qlayers.runs.report import write_report


def run_single(job: Job[BiometricsConfig], split: Split, notes: list[str]) -> None:
    finish(fitted(job, split), job, split, notes)


def fitted(job: Job[BiometricsConfig], split: Split, label: str = "training") -> Identifier:
    """The folder's model, which is trained first if it is not there."""
    if (job.folder.path / "model.json").is_file():
        return Identifier.restore(job.folder, job.config)
    model = Identifier.fit(split, job.config, job.folder, label + " on simulated data" * job.folder.simulated)
    model.save(job.folder)
    return model


def finish(model: Identifier, job: Job[BiometricsConfig], split: Split, notes: list[str]) -> None:
    evaluation = Evaluation.of(model, split.parts["test"], job.config.seed)
    metrics = evaluation.metrics() | {
        "validation_error": model.validation["validation_error"],
        "validates_on_ends": split.validates_on_ends,
        **split.counts(),
        "simulated": job.folder.simulated,
        "notes": notes,
    }
    job.folder.write_table("predictions.csv", evaluation.predictions)
    sections = [
        *result_sections(evaluation, split.validates_on_ends),
        *training_sections(model, job.folder.read_table("history.csv"), split.validates_on_ends),
    ]
    title = f"Who is looking: {job.recipe}"
    write_report(job.folder, title=title, headline=headlines(metrics)[0], sections=sections, notes=notes)
    job.folder.write_json("metrics.json", metrics)
