"""The biometrics report."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float
from matplotlib.axes import Axes

from qlayers.biometrics.identifier import Identifier
from qlayers.biometrics.metrics import DRAWS, MOST_RECORDINGS, Estimate
from qlayers.runs.plots import plot_confusion, plot_curves
from qlayers.runs.report import Plot, ReportSection


def report_sections(
    model: Identifier,
    estimates: dict[int, Estimate],
    predictions: pd.DataFrame,
    history: pd.DataFrame,
    validates_on_ends: bool,
) -> list[ReportSection]:
    subjects, levels = model.subjects, np.asarray(model.network.pool.levels)
    counts = pd.crosstab(predictions["subject"], predictions["predicted_subject"])
    confusion = counts.reindex(index=subjects, columns=subjects, fill_value=0).to_numpy()
    errors = pd.DataFrame(
        [(count, f"{each.error:.3f}", f"{each.standard_error:.3f}", each.people) for count, each in estimates.items()],
        columns=["Test recordings, N", "Error", "Standard error", "People"],
    )
    limit = f" There are too few test recordings a person for N above {max(estimates)}."
    optimism = " Validation uses the ends of the training recordings, so it looks better than an unseen video will."
    losses = {"train_loss": "training, with dropout", "validation_loss": "validation"}
    side = float(np.clip(3 + len(subjects) / 8, 4, 7))
    return [
        ReportSection(
            "Identification error",
            f"N test recordings of a person are drawn {DRAWS} times, and their probabilities multiplied. "
            f"Bars show one standard error over people.{limit * (max(estimates) < MOST_RECORDINGS)}",
            errors,
            [Plot("Error by number of recordings", lambda axes: plot_errors(axes, estimates, len(subjects)))],
        ),
        ReportSection(
            "Learning curves",
            f"The model is that of the last step.{optimism * validates_on_ends}",
            plots=[
                Plot("Loss by step", lambda axes: plot_curves(axes, [history], losses, "cross-entropy")),
                Plot(
                    "Validation error by step",
                    lambda axes: plot_curves(axes, [history], {"validation_error": "validation"}, "error"),
                ),
            ],
        ),
        ReportSection(
            "Confusion matrix",
            "Who each single test recording was taken for. predictions.csv lists them.",
            plots=[
                Plot(
                    "True and predicted people",
                    lambda axes: plot_confusion(axes, confusion, subjects, "person"),
                    (side + 1, side),
                )
            ],
        ),
        ReportSection(
            "Learned levels",
            "Where the quantile layer samples each filter: 0 is its minimum over time, and 1 its maximum. "
            f"The mean level is {levels.mean():.3f}.",
            plots=[Plot("Quantile levels by filter", lambda axes: plot_levels(axes, levels), (9.2, 3.6))],
        ),
    ]


def plot_errors(axes: Axes, estimates: dict[int, Estimate], people: int) -> None:
    errors: Sequence[float] = [each.error for each in estimates.values()]
    spread = [each.standard_error for each in estimates.values()]
    axes.errorbar(list(estimates), errors, spread, marker="o", capsize=4, label="quantile network", clip_on=False)
    axes.axhline(1 - 1 / people, color="grey", linestyle="--", label="guessing")
    axes.set(xlabel="test recordings, N", ylabel="identification error", ylim=(0, 1.02), xticks=list(estimates))
    axes.figure.legend(loc="outside lower center", ncols=2)


def plot_levels(axes: Axes, levels: Float[np.ndarray, "K M"]) -> None:
    """The paper's Figure 5."""
    filters, order = np.indices(levels.shape)
    axes.scatter(filters + 1, levels, c=order, s=6, cmap="viridis", linewidths=0)
    axes.set(xlabel="filter", ylabel="level", ylim=(-0.02, 1.02), xlim=(0, len(levels) + 1))
