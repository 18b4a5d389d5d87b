"""What the public plots draw, read back from their axes, and how a run shows itself."""

import base64
import html.parser
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.special import ndtr
from sklearn.metrics import roc_curve

from crf.relevance import plot_accuracy
from qlayers.biometrics import plot_det, plot_eer, plot_errors, plot_scores
from qlayers.biometrics.study.claims import Difference
from qlayers.biometrics.study.report import _shown
from qlayers.plots import plot_confusion, plot_durations, plot_history, plot_levels, plot_segments
from qlayers.runs.folder import RunFolder
from qlayers.runs.report import Plot, Report, ReportSection
from qlayers.runs.run import Run

HOSTILE = '"><script>alert(1)</script> $\\frac$'


@pytest.fixture
def axes():
    return Figure().subplots()


@pytest.fixture
def pairs():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.choice(list("abcd"), (200, 2)), columns=["subject", "enrolled_subject"])
    score = rng.normal(size=200) + (table["subject"] == table["enrolled_subject"])
    return table.assign(condition="same_day", seconds=5, score=score)


def legend(axes):
    return [text.get_text() for text in axes.get_legend().get_texts()]


def test_history_has_a_line_for_each_fold_and_skips_rows_without_a_step(axes):
    history = pd.DataFrame({"fold": ["a", "a", None, "a"], "step": [1, 2, 1, None], "train_error": [0.9, 0.5, 0.7, 0]})
    plot_history(axes, history, quantity="error")
    assert [line.get_xydata().tolist() for line in axes.lines] == [[[1, 0.9], [2, 0.5]], [[1, 0.7]]]
    assert legend(axes) == ["training"]


def test_confusion_is_square_whatever_was_predicted(axes):
    plot_confusion(axes, pd.crosstab(np.array(["a", "a", "b"]), np.array(["b", HOSTILE, "b"])))
    assert [label.get_text()[0] for label in axes.get_xticklabels()] == ["a", "b", '"']
    assert axes.images[0].get_array().tolist() == [[0, 0.5, 0.5], [0, 1, 0], [0, 0, 0]]


def test_segments_span_their_rows_and_unknown_labels_leave_gaps(axes):
    values = pd.DataFrame({"_x": [0.0, 1, np.nan, 1]}, pd.Index([10, 10.5, 11, 11.5], name="time"))
    plot_segments(axes, values, {"true": np.array([1, 1, -1, 0])}, names=["$\\frac$", "walk"])
    spans = [(path.vertices[:, 0].min(), path.vertices[:, 0].max()) for path in axes.collections[0].get_paths()]
    assert spans == [(10, 11), (11.5, 12)]
    assert legend(axes) == ["_x", "$\\frac$", "walk"] and axes.get_xlabel() == "time"
    axes.figure.draw_without_rendering()  # a name that was taken for a formula would fail here


def test_durations_are_cumulative_and_levels_are_by_filter():
    left, right = Figure().subplots(2)
    plot_durations(left, {"true": [4, 1, 2, 8], "predicted": []})
    durations, shares = left.lines[0].get_data()
    assert shares[durations <= 2].max() == 0.5 and legend(left) == ["true (4)", "predicted (0)"]
    plot_levels(right, np.array([[0.1, 0.2], [0.3, 0.4]]))
    assert right.collections[0].get_offsets().tolist() == [[1, 0.1], [1, 0.2], [2, 0.3], [2, 0.4]]


@pytest.mark.parametrize("span", [1, 1.2, 2, 4, 5, 10, 25, 100, 1000, 1e5, 1e9])
def test_a_logarithmic_axis_of_any_span_has_numbers_to_read_it_by(axes, span):
    for shortest in (0.0037, 1, 3300):
        axes.clear()
        plot_durations(axes, {"true": [shortest, shortest * span]})
        low, high = axes.get_xlim()
        shown = {
            at: text.get_text() for text in axes.get_xticklabels() if low <= (at := text.get_position()[0]) <= high
        }
        assert 2 <= len(shown) <= 8 and [float(text) for text in shown.values()] == pytest.approx(list(shown))


def test_errors_of_two_runs_both_stay_in_view(axes):
    plot_errors(axes, {"identification_error": {"1": 0.6, "2": 0.4}, "standard_error": {"1": 0.1, "2": 0.1}})
    plot_errors(axes, {"identification_error": {"1": 0.1}, "standard_error": {"1": None}}, label="better")
    assert axes.containers[0].lines[0].get_xydata().tolist() == [[1, 0.6], [2, 0.4]]
    assert axes.get_xlim()[1] > 2 and axes.get_ylim()[1] > 0.7


def test_the_det_curve_is_scikit_learns(axes, pairs):
    plot_det(axes, pairs)
    far, accepted, _ = roc_curve(pairs["subject"] == pairs["enrolled_subject"], pairs["score"], drop_intermediate=False)
    rates = np.column_stack([far, 1 - accepted])
    np.testing.assert_allclose(ndtr(axes.lines[0].get_xydata()), rates[((rates > 0) & (rates < 1)).all(1)])


def test_scores_are_two_densities(axes, pairs):
    plot_scores(axes, pairs)
    genuine = (pairs["subject"] == pairs["enrolled_subject"]).sum()
    assert legend(axes) == [f"impostor ({200 - genuine})", f"genuine ({genuine})"]
    areas = [values @ np.diff(edges) for values, edges, _ in (patch.get_data() for patch in axes.patches)]
    assert areas == pytest.approx([1, 1])


def test_an_unresolved_eer_is_drawn_as_its_bound(axes):
    rates = {"5": 0.2, "10": 0.0}
    own = {at: {"genuine_pairs": 20, "eer": {"value": rate, "interval": [0, 0.3]}} for at, rate in rates.items()}
    plot_eer(axes, {"measures": {"same_day": own}})
    assert [line.get_xydata().tolist() for line in axes.lines] == [[[5, 0.2], [10, 0.05]], [[10, 0.05]]]


def test_accuracy_stands_beside_the_folds_the_paper_and_the_baselines(axes):
    model = {"accuracy": 0.6, "accuracy_interval": [0.5, 0.7], "accuracy_by_fold": {"1": 0.55}, "paper_accuracy": 0.73}
    plot_accuracy(axes, {"models": {"9NL": model}, "baselines": {"majority": 0.4, "last_title": 0.45}})
    assert [line.get_xdata()[0] for line in axes.lines] == [0.6, 0.55, 0.73, 0.4, 0.45]


@pytest.mark.parametrize(
    "plot, arguments, message",
    [
        (plot_history, [pd.DataFrame({"shrinkage": [0.1]})], "without gradient steps"),
        (plot_levels, [np.ones(3)], r"shape \(3,\)"),
        (plot_segments, [np.ones((4, 1)), {"true": [0, 1]}], r"shape \(2,\).*\(4, 1\)"),
        (plot_errors, [{"eer": {}}], "identification run"),
        (plot_det, [pd.DataFrame({"subject": []})], "verification run"),
    ],
)
def test_the_wrong_input_is_named(axes, plot, arguments, message, unchecked_shapes):
    with pytest.raises(ValueError, match=message):
        plot(axes, *arguments)


def test_a_small_difference_keeps_its_digits():
    assert _shown(Difference("", 6.2e-5, -4e-5, 1.6e-4)) == "+0.00006 (-0.00004 to +0.00016)"
    assert _shown(Difference("", 0.152, 0.044, 0.26)) == "+0.152 (+0.044 to +0.260)"
    assert _shown(Difference("", 0, 0, 0)) == "+0.000 (+0.000 to +0.000)"


def test_a_run_shows_its_report_and_its_names_stay_text(tmp_path):
    folder = RunFolder(tmp_path / "a&b <i>")
    folder.path.mkdir()
    folder.config_file.write_text("")
    run = Run(folder.path, None, None, {})
    assert run._repr_html_() is None

    plot = Plot(HOSTILE, lambda axes: axes.set_yticks([0], ["a long name " * 5]), (3, 2), HOSTILE)
    sections = [ReportSection(HOSTILE, HOSTILE, pd.DataFrame({HOSTILE: [HOSTILE]}), [plot])]
    Report(HOSTILE, {"notes": [HOSTILE]}, pd.DataFrame({"a": [1]}), sections).write(folder, HOSTILE, folder.config_file)
    tags, parser = {}, html.parser.HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.update({tag: dict(attributes)})
    parser.feed(run._repr_html_())
    page = run.report.read_text("utf-8")
    assert set(tags) == {"p", "code", "iframe"} and tags["iframe"]["sandbox"] is None
    assert tags["iframe"]["srcdoc"] == page and "<script" not in page

    picture = ElementTree.fromstring(base64.b64decode(re.search('base64,([^"]+)', page)[1]))
    assert HOSTILE in picture.itertext()
    assert float(picture.get("width").removesuffix("pt")) > 5 * 72  # it has grown, so as not to cut the name off
