"""What a data set holds, in words, so that a user sees whether it was read as meant."""

from pathlib import Path

import numpy as np

from qlayers.files.errors import counted, only_if, some_of
from qlayers.files.messages import note
from qlayers.gaze.channels import measured
from qlayers.gaze.clock import same_rate
from qlayers.gaze.geometry import way_to_degrees
from qlayers.gaze.loading.traces import draw_traces
from qlayers.gaze.names import LABELS
from qlayers.gaze.recording import Dataset, Exported, Recording, is_simulated
from qlayers.gaze.screen import PIXELS
from qlayers.gaze.spacing import spaced_length


def describe(dataset: Dataset) -> str:
    recordings = dataset.recordings
    seconds = [recording.end - recording.start for recording in recordings]
    shortest, longest = (
        f"{length:.0f}" if length >= 10 else f"{length:.2g}" for length in (min(seconds), max(seconds))
    )
    missing = 1 - sum(map(_with_gaze, recordings)) / sum(map(_with_pauses, recordings))
    people, stimuli = ({getattr(each, label) for each in recordings} - {""} for label in ("subject", "stimulus"))
    rates = " and ".join(dict.fromkeys(_rate_names(recordings).values()))
    channels = dict.fromkeys(name for each in recordings for name in each.channels)
    kind = "simulated recording" if dataset.simulated else "recording"
    named = [counted(len(people), "person", "people")] if people else []
    named += [counted(len(stimuli), "stimulus", "stimuli")] if stimuli else []
    return (
        f"{counted(len(recordings), kind)}{only_if(named, ' of ')}{' and '.join(named)}, "
        f"{shortest}{only_if(longest != shortest, f' to {longest}')} s long "
        f"at {rates} Hz, {missing:.1%} missing. Channels: {', '.join(channels)}."
    )


def show(dataset: Dataset, picture: Path | None) -> None:
    """What `--check` adds to `describe`."""
    note(*understood(dataset))
    if picture is not None:
        note(draw_traces(dataset, picture))


def understood(dataset: Dataset) -> list[str]:
    recordings = dataset.recordings
    kinds: dict[tuple, list[Recording]] = {}
    rates = _rate_names(recordings)
    for each in recordings:
        format = each.format or ("Simulated" if is_simulated(each) else "Recording")
        kinds.setdefault((format, rates[each.rate], _eyes(each), _units(each)), []).append(each)
    lines = []
    for (format, rate, eyes, units), alike in kinds.items():
        files, samples = dict.fromkeys(each.path for each in alike), sum(len(each.samples) for each in alike)
        coders = ", ".join(dict.fromkeys(coder for each in alike for coder in each.events))
        lines.append(
            f"Format: {format}, {rate} Hz, {eyes}, {units}{only_if(coders, f', events by {coders}')}; "
            f"{counted(samples, 'sample')} in {counted(len(alike), 'recording')} from {some_of(files, 2)}"
        )
    if said := {each.path: each for each in recordings if isinstance(each, Exported) and each.messages}:
        first = next(iter(said.values()))
        count = sum(each.messages for each in said.values())
        lines.append(f"Messages: {count:,}. Those of {first.path} begin with {first.message_words}")
    for label, title in zip(LABELS, ("People", "Stimuli", "Sessions", "Days"), strict=True):
        if names := sorted({getattr(each, label) for each in recordings} - {""}):
            lines.append(f"{title} named: {some_of(names, 8)}")
    cures = dict.fromkeys(filter(None, map(way_to_degrees, recordings)))
    return lines + [
        f"Note: a model that needs degrees of visual angle would refuse these positions. {cure}" for cure in cures
    ]


def _rate_names(recordings: list[Recording]) -> dict[float, str]:
    """Rates that differ by a hair are one tracker's, and share a name."""
    groups: list[list[float]] = []
    for rate in sorted({each.rate for each in recordings}):
        if not groups or not same_rate(groups[-1][0], rate):
            groups.append([])
        groups[-1].append(rate)
    return {rate: f"{own[0]:g}{only_if(own[1:], f' to {own[-1]:g}')}" for own in groups for rate in own}


def _with_gaze(recording: Recording) -> int:
    return int(np.isfinite(recording.samples[:, [name.endswith("x") for name in recording.channels]]).any(1).sum())


def _with_pauses(recording: Recording) -> float:
    """The number of samples, with those that were never written."""
    return len(recording.samples) if recording.times is None else spaced_length(recording)


def _eyes(recording: Recording) -> str:
    eyes = [eye for eye in ("left", "right") if f"{eye}_x" in measured(recording)]
    return "both eyes" if len(eyes) == 2 else f"{eyes[0]} eye" if eyes else "one gaze position"


def _units(recording: Recording) -> str:
    if recording.in_degrees or (screen := recording.screen) is None:
        return f"in {recording.units}"
    pixels = only_if(recording.units == PIXELS, f"{screen.width_px:g} x {screen.height_px:g} px and ")
    sizes = f"{pixels}{screen.width_mm:g} x {screen.height_mm:g} mm at {screen.distance_mm:g} mm"
    return f"in {recording.units} of a screen of {sizes}"
