"""A verification run in its folder: fitting and storing the model, then testing it and writing the report."""

from qlayers.biometrics.config import BiometricsConfig
from qlayers.biometrics.splitting import Split
from qlayers.biometrics.verification.evaluation import Evaluation, headlines
from qlayers.biometrics.verification.report import result_sections, training_sections
from qlayers.biometrics.verification.verifier import Verifier
from qlayers.runs.job import Job
from qlayers.runs.report import write_report


def run_verification(job: Job[BiometricsConfig], split: Split, notes: list[str]) -> None:
    folder = job.folder
    if (folder.path / "model.json").is_file():
        model = Verifier.restore(folder, job.config)
    else:
        model = Verifier.fit(split, job.config, folder, "training" + " on simulated data" * folder.simulated)
        model.save(folder)
    notes += model.notes()
    evaluation = Evaluation.of(model, model.sample(split.parts["test"]), job.config.seed)
    metrics = evaluation.metrics() | {"validation": model.comparisons} | split.counts()
    metrics |= {"simulated": folder.simulated, "notes": notes}
    folder.write_table("predictions.csv", evaluation.pairs)
    write_report(
        folder,
        title=f"Verifying new people: {job.recipe}",
        headline=". ".join(headlines(metrics)),
        sections=[*result_sections(evaluation), *training_sections(model, folder.read_table("history.csv"))],
        notes=notes,
    )
    folder.write_json("metrics.json", metrics)
