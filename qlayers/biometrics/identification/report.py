"""The report of one method."""

import numpy as np
import pandas as pd
from jaxtyping import Float

from qlayers.biometrics.common.aggregation import initial_levels
from qlayers.biometrics.common.task import gradient_steps
from qlayers.biometrics.config import NetworkConfig
from qlayers.biometrics.identification.errors import DRAWS, MOST_RECORDINGS, estimates_in
from qlayers.biometrics.identification.evaluation import Evaluation
from qlayers.biometrics.identification.identifier import Identifier
from qlayers.biometrics.identification.plots import plot_estimates
from qlayers.biometrics.identification.sittings import notice
from qlayers.files.errors import only_if
from qlayers.plots import plot_confusion, plot_history, plot_levels
from qlayers.runs.report import Plot, ReportSection

TITLE = "Identifying people by their eye movements"
_ON_ENDS = " Validation uses parts of the training files, so it looks better than new recordings will."
_SETTINGS = {
    "shrinkage": "Shrinkage regularises the linear discriminant that names the person.",
    "discount": "A discount above 0 corrects it for differences between recording sessions.",
    "saccade_share": "The saccade share is the weight of a second classifier, which sees single saccades.",
}


def result_sections(evaluation: Evaluation, validates_on_ends: bool) -> list[ReportSection]:
    subjects, predictions = evaluation.subjects, evaluation.predictions
    estimates = estimates_in(evaluation.metrics() | {"recordings": len(predictions)})
    of_folds = " Each draw stays within a fold, and a person's error is the mean over the folds."
    counts = pd.crosstab(predictions["subject"], predictions["predicted_subject"])
    confusion = counts.reindex(index=subjects, columns=subjects, fill_value=0)
    errors = pd.DataFrame(
        [(count, str(each), each.people) for count, each in estimates.items()],
        columns=["Test recordings, N", "Error (95% interval)", "People"],
    )
    limit = f" There are too few test recordings a person for N above {max(estimates)}."
    side = float(np.clip(3 + len(subjects) / 8, 4, 7))
    return [
        ReportSection(
            "Identification error",
            "The share of tests in which the wrong person is named. A test multiplies the probabilities from N "
            f"recordings of one person, and is repeated with {DRAWS} random draws. Intervals are over people, and "
            f"widened where tests are few. Guessing has an error of {1 - 1 / len(subjects):.3f}."
            f"{only_if('fold' in predictions, of_folds)}{only_if(max(estimates) < MOST_RECORDINGS, limit)}"
            + only_if(evaluation.shared_sitting, f" {notice(evaluation.shared_sitting)}"),
            errors,
            [Plot("Error by number of recordings", lambda axes: plot_estimates(axes, estimates))],
        ),
        ReportSection(
            "Confusion matrix",
            "Who each single test recording was taken for. predictions.csv lists them.",
            plots=[Plot("True and predicted people", lambda axes: plot_confusion(axes, confusion), (side + 1, side))],
        ),
        ReportSection(
            "Calibration",
            "Whether the model's probabilities can be trusted. Test recordings are grouped by the probability of the "
            "person who was named, which should match the share that is right. The probabilities were calibrated on "
            f"validation data.{only_if(validates_on_ends, _ON_ENDS)}",
            _reliability(predictions),
        ),
    ]


def training_sections(
    model: Identifier, network: NetworkConfig, history: pd.DataFrame, validates_on_ends: bool
) -> list[ReportSection]:
    """The history has a row for each evaluation between gradient steps, and for each setting that was tried."""
    caveat = only_if(validates_on_ends, _ON_ENDS)
    steps, settings = gradient_steps(history), history.drop(gradient_steps(history).index)
    sections = [_learning_curves(steps, caveat, len(settings) > 0)] if len(steps) else []
    if len(settings):
        sections.append(_settings_tried(settings, caveat))
    if (levels := model.levels) is not None:
        sections.append(
            ReportSection(
                "Learned quantile levels" if len(steps) else "Quantile levels",
                "Which quantiles of each filter's output are pooled: 0 is its minimum over time, and 1 its maximum. "
                + (describe_drift(levels, network) if len(steps) else "They were not trained."),
                plots=[Plot("Quantile levels by filter", lambda axes: plot_levels(axes, levels), (9.2, 3.6))],
            )
        )
    return sections


def _learning_curves(history: pd.DataFrame, caveat: str, refitted: bool) -> ReportSection:
    text = (
        "These curves are from before a linear discriminant replaced the dense layer."
        if refitted
        else "The model is that of the last step."
    )
    return ReportSection(
        "Learning curves",
        f"The loss is the cross-entropy, in training with dropout. {text}{caveat}",
        plots=[
            Plot("Loss by step", lambda axes: plot_history(axes, history)),
            Plot("Error by step", lambda axes: plot_history(axes, history, quantity="error")),
        ],
    )


def _settings_tried(settings: pd.DataFrame, caveat: str) -> ReportSection:
    table = settings.dropna(axis="columns").drop(columns="data", errors="ignore").map(lambda value: f"{value:.3g}")
    table = table[sorted(table, key=lambda name: name.startswith("validation"))]
    text = "Each row is a setting that was scored on validation data. The first was chosen."
    text = text if len(table) > 1 else "The result on validation data. This method has no setting to choose."
    text += "".join(f" {meaning}" for name, meaning in _SETTINGS.items() if name in table)
    return ReportSection("Validation", text + caveat, table.rename(columns=lambda c: c.replace("_", " ").capitalize()))


def describe_drift(levels: Float[np.ndarray, "K M"], network: NetworkConfig) -> str:
    """Levels at m / M lean to the maximum before any training, so their mean alone would mislead."""
    initial = initial_levels(network)
    return (
        f"They started evenly spaced, with a mean of {initial.mean():.3f}. The mean is now {levels.mean():.3f}, and "
        f"a level has moved by {np.abs(levels - initial).mean():.4f} on average."
    )


def _reliability(predictions: pd.DataFrame) -> pd.DataFrame:
    names = ["under 0.5", "0.5 to 0.8", "0.8 to 0.95", "over 0.95"]
    bands = predictions.groupby(pd.cut(predictions["probability"], [0, 0.5, 0.8, 0.95, 1], labels=names), observed=True)
    return pd.DataFrame(
        [
            (name, len(band), f"{band['probability'].mean():.2f}", f"{(band['rank_of_subject'] == 1).mean():.2f}")
            for name, band in bands
        ],
        columns=["Probability", "Recordings", "Mean probability", "Share right"],
    )
