"""The report on labelled recordings: their quality, and their events to look at."""

import collections
import functools
import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from crf.events.areas import Areas
from crf.events.detector import Found
from crf.events.quality import Quality
from qlayers.files.errors import counted, only_if
from qlayers.files.writing import write_text
from qlayers.gaze.channels import in_degrees, mean_gaze
from qlayers.gaze.readers.formats import y_points_down
from qlayers.gaze.readers.sitting import tells_of_lost_trials
from qlayers.gaze.recording import Recording, is_simulated, run_start
from qlayers.plots import plot_segments
from qlayers.plots.ticks import label_log_axis
from qlayers.runs.report import Plot, ReportSection, as_page

TITLE = "Gaze events and data quality"
_MOST_DRAWN = 100  # recordings
_TRACE_SECONDS, _MOST_TRACES, _MOST_POINTS = 5.0, 2, 300
_MOST_NAMED, _LONGEST_NAME = 20, 20  # areas and letters; more would cover each other


def write_report(
    file: Path,
    found: Sequence[Found],
    tables: Sequence[pd.DataFrame],
    qualities: Sequence[Quality],
    names: Sequence[str],
    notes: Sequence[str],
    areas: Areas | None,
) -> None:
    """`tables` has each recording's events."""
    titles = _titles([each.recording for each in found])
    doubted = [(title, "; ".join(each.doubts)) for title, each in zip(titles, qualities, strict=True) if each.doubts]
    headline, sections = f"No quality problems were found in {counted(len(found), 'recording')}.", []
    if doubted:
        headline = f"Quality problems were found in {len(doubted):,} of {counted(len(found), 'recording')}."
        text = "Look at their traces before you use their events."
        sections.append(ReportSection("Problems", text, pd.DataFrame(doubted, columns=["Recording", "Problem"])))
    if any(map(tells_of_lost_trials, notes)):
        headline += " Trials with no gaze at all were left out, and are listed at the end."
    text = (
        "The sampling rate is measured from the file's own timestamps. Data loss is the share of the time without "
        "gaze, blinks included. Precision is the root mean square of the distances from sample to sample (RMS-S2S), "
        "in the median fixation."
    ) + only_if(len(found) > _MOST_DRAWN, f" {_MOST_DRAWN} recordings are drawn below, those with problems first.")
    sections.append(ReportSection("Recordings", text, pd.DataFrame(map(_row, titles, found, qualities, tables))))
    drawn = sorted(sorted(range(len(found)), key=lambda index: not qualities[index].doubts)[:_MOST_DRAWN])
    sections += [_section(titles[at], found[at], qualities[at], tables[at], names, areas) for at in drawn]
    file.parent.mkdir(parents=True, exist_ok=True)
    write_text(file, as_page(TITLE, headline, sections, notes, all(is_simulated(each.recording) for each in found)))


def _titles(recordings: Sequence[Recording]) -> list[str]:
    """Without the folders that all share, and with the trial where a file has several."""
    trials = collections.Counter(each.path for each in recordings)
    folders = zip(*(path.split("/")[:-1] for path in trials), strict=False)
    shared = sum(len(names[0]) + 1 for names in itertools.takewhile(lambda names: len(set(names)) == 1, folders))
    return [
        each.path[shared:]
        + only_if(trials[each.path] > 1, f", trial {each.trial}" if each.trial else f", from {each.start:.1f} s")
        + only_if(trials[each.path] > 1 and each.stimulus, f", {each.stimulus}")
        for each in recordings
    ]


def _row(title: str, found: Found, quality: Quality, events: pd.DataFrame) -> dict[str, str]:
    unit = "°" if quality.units == "degrees" else f" {quality.units}"
    return {
        "Recording": title,
        "Seconds": f"{found.recording.end - found.recording.start:,.1f}",
        "Rate": f"{quality.rate:,.1f} Hz",
        "Data loss": f"{quality.loss:.1%}",
        "Precision": "unknown" if np.isnan(quality.precision) else f"{quality.precision:.2g}{unit}",
        "Fixations": f"{(events['trial_type'] == 'fixation').sum():,}",
    }


def _section(
    title: str, found: Found, quality: Quality, events: pd.DataFrame, names: Sequence[str], areas: Areas | None
) -> ReportSection:
    counts = events["trial_type"].value_counts()
    text = "Events: " + (", ".join(f"{counts[name]:,} {name}" for name in names if counts[name]) or "none") + "."
    text += only_if(quality.doubts, f" They may be unreliable: {'; '.join(quality.doubts)}.")
    plots, units = _traces(found, names), quality.units
    fixations, saccades = (events[events["trial_type"] == name] for name in ("fixation", "saccade"))
    if len(fixations):
        shown = "Scanpath" + only_if(len(fixations) > _MOST_POINTS, f", first {_MOST_POINTS} fixations")
        own = None if areas is None else areas.of(found.recording.stimulus)
        draw = functools.partial(_scanpath, fixations=fixations[:_MOST_POINTS], recording=found.recording, areas=own)
        plots.append(Plot(f"Scanpath of {title}", draw, (4.4, 3.2), f"{shown}; size shows duration"))
    if len(saccades := saccades[(saccades["amplitude"] > 0) & (saccades["peak_velocity"] > 0)]):
        draw = functools.partial(_main_sequence, saccades=saccades[:: -(-len(saccades) // _MOST_POINTS)])
        axes = {"xlabel": f"amplitude, {units}", "ylabel": f"peak velocity, {units} a second"}
        plots.append(Plot(f"Main sequence of {title}", draw, (4.4, 3.2), "Main sequence", **axes))
    return ReportSection(title, text, plots=plots)


def _traces(found: Found, names: Sequence[str]) -> list[Plot]:
    """From the first gaze on, and from the middle of a longer recording."""
    recording, plots = in_degrees(found.recording), []
    position, seconds = mean_gaze(recording), recording.seconds + run_start(recording)
    seen = np.flatnonzero(np.isfinite(position).all(1))
    count = int(np.clip((seconds[-1] - seconds[0]) // _TRACE_SECONDS, 1, _MOST_TRACES))
    for first in seen[np.arange(count) * len(seen) // count]:
        rows = slice(first, np.searchsorted(seconds, seconds[first] + _TRACE_SECONDS))
        values, labels = (
            pd.DataFrame(position[rows], seconds[rows], ["x", "y"]),
            {"events": found.labelling.labels[rows]},
        )
        draw = functools.partial(plot_segments, values=values, labels=labels, names=names)
        plots.append(Plot(f"Trace of {recording.path}", draw, (9, 2.6), xlabel="time, s", ylabel=recording.units))
    return plots


def _scanpath(axes: Axes, fixations: pd.DataFrame, recording: Recording, areas: Areas | None) -> None:
    axes.plot(fixations["x"], fixations["y"], color="0.6", lw=0.6, zorder=1)
    axes.scatter(fixations["x"], fixations["y"], 200 * fixations["duration"].clip(upper=3), alpha=0.5, lw=0)
    axes.annotate("start", fixations[["x", "y"]].iloc[0], fontsize=8)
    if areas is not None and len(areas.names):
        _outlines(axes, areas, downwards=y_points_down(recording))
    axes.set(xlabel=f"x, {recording.units}", ylabel=f"y, {recording.units}")
    axes.set_aspect("equal", "datalim")
    axes.yaxis.set_inverted(y_points_down(recording))


def _outlines(axes: Axes, areas: Areas, *, downwards: bool) -> None:
    """The view takes in all of them, so that areas in other units than the gaze show as such."""
    (left, low), (right, high) = areas.low.T, areas.high.T
    corners = np.transpose([(left, low), (right, low), (right, high), (left, high)], (2, 0, 1))
    axes.add_collection(PolyCollection(list(corners), facecolor="none", edgecolor="C2", lw=0.8, gid="areas"))
    axes.autoscale_view()
    if len(areas.names) <= _MOST_NAMED:
        for name, x, y in zip(areas.names, left, low if downwards else high, strict=True):
            shown = " ".join(name.split())[:_LONGEST_NAME]
            axes.annotate(shown, (x, y), (2, -2), textcoords="offset points", va="top", fontsize=8, color="darkgreen")


def _main_sequence(axes: Axes, saccades: pd.DataFrame) -> None:
    axes.loglog(saccades["amplitude"], saccades["peak_velocity"], ".", color="C1", alpha=0.6)
    label_log_axis(axes.xaxis)
    label_log_axis(axes.yaxis)
