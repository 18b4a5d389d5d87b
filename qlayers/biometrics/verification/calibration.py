"""A model for another tracker, and how sure the few people who were recorded on it make it."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

from qlayers.biometrics.config import DEFAULT_FAR, BiometricsConfig
from qlayers.biometrics.verification.evaluation import CalibratedRate
from qlayers.biometrics.verification.protocol.meetings import Meeting
from qlayers.biometrics.verification.protocol.pairing import SECONDS, Sample
from qlayers.biometrics.verification.protocol.rates import DRAWS, FALSE_ACCEPTANCES
from qlayers.biometrics.verification.protocol.thresholds import Thresholds
from qlayers.biometrics.verification.reference import Reference
from qlayers.biometrics.verification.report import TITLE, calibration_section
from qlayers.biometrics.verification.verifier import Verifier, people_by_hash
from qlayers.files.errors import InputError, counted
from qlayers.files.messages import note, warn
from qlayers.gaze.recording import Recording
from qlayers.runs import intervals
from qlayers.runs.report import Report

FEWEST_PEOPLE = 5
_LONG_ENOUGH = 30  # seconds, past which strangers grow hardly more alike


def calibrated(model: Verifier, recordings: Sequence[Recording], config: BiometricsConfig) -> tuple[Verifier, Report]:
    slowest = min((each.rate for each in recordings if model.inputs.is_too_slow(each)), default=0.0)
    if slowest:
        note(f"All gaze will be taken at {slowest:g} Hz, and interpolated to the model's {model.inputs.rate:g} Hz.")
    model, comparison = dataclasses.replace(model, tracker_rate=slowest), config.verification.comparison
    sample = model.sample(recordings)
    if (people := len({each.subject for each in sample.gaze})) < FEWEST_PEOPLE:
        raise InputError(
            f"this has usable gaze of {counted(people, 'person', 'people')} new to the model, and calibration needs "
            f"{FEWEST_PEOPLE}. Add people: about 16 give a rate of 1%.",
            "--data",
        )
    # No quirk is discounted: a few people leave most of them unnoticed, and nothing would tell people apart.
    reference = Reference.of(model.encoder, sample, config.seed)
    meetings = list(reference.meetings_in_pairs(model.encoder, comparison, config.seed))
    model = dataclasses.replace(
        model,
        scorer=reference.scorer(model.encoder, comparison, True),
        thresholds=Thresholds.fit(meetings),
        seen=model.seen | people_by_hash(recordings),
        strangest=reference.strangest(),
        screening=reference.screening,
    ).fingerprinted()
    model.warn_of_few_people()
    if model.thresholds.lowest_far > DEFAULT_FAR:
        warn(f"this is too little gaze for a false acceptance rate of {DEFAULT_FAR:.0%}. Add people, or record longer.")
    if (longest := max(each.lengths[1] for each in model.thresholds.impostors)) < _LONG_ENOUGH:
        warn(f"the thresholds are for probes of up to {longest} s. Longer ones may accept more impostors than asked.")

    rows = [row for each in meetings if each.others is None for row in _genuine(each, reference.known.sample)]
    pairs = pd.DataFrame(rows, columns=["seconds", "subject", "enrolled_path", "path", "score"])
    rates = list(_rates(model.thresholds, meetings, pairs, config.seed))
    metrics: dict[str, Any] = {"eer": {}, "measures": {}, "validation": model.comparisons, "calibration": rates}
    metrics |= {"people": model.thresholds.people, "people_left_out": 0, "recordings_not_in_splits": 0}
    metrics["recordings"] = {"train": 0, "validation": len(recordings), "test": 0}
    return model, Report(f"{TITLE}: calibrated", metrics, pairs, [calibration_section(rates)])


def _genuine(meeting: Meeting, sample: Sample) -> Iterator[tuple[int, str, str, str, float]]:
    """Spans of one person from two recordings."""
    recording_of = {window: number for number, own in enumerate(sample.owned.values()) for window in own}
    for seconds in meeting.own.keys() & SECONDS:
        people, windows, templates = meeting.own[seconds]
        scores, recordings = meeting.scorer(templates, templates), np.array([recording_of[each] for each in windows])
        for a, b in np.argwhere((people[:, None] == people) & (recordings[:, None] < recordings)):
            yield seconds, people[a], sample.gaze[windows[a]].path, sample.gaze[windows[b]].path, scores[a, b]


def _rates(
    thresholds: Thresholds, meetings: Sequence[Meeting], genuine: pd.DataFrame, seed: int
) -> Iterator[CalibratedRate]:
    for seconds in SECONDS:
        alike = (
            Meeting(scorer, {seconds: own[seconds]}, others and {seconds: others[seconds]})
            for scorer, own, others in meetings
            if seconds in own and (others is None or seconds in others)
        )
        if not (found := [parts for meeting in alike for _, *parts in meeting.impostors()]):
            continue
        scores, *both = map(np.concatenate, zip(*found, strict=True))
        names, people = np.unique(both, return_inverse=True)
        people, own = people.reshape(2, -1), genuine.loc[genuine["seconds"] == seconds, "score"]
        for far in FALSE_ACCEPTANCES:
            if (threshold := thresholds(seconds, seconds, far)) is not None:
                accepted = scores > threshold
                yield {
                    "seconds": seconds,
                    "far": far,
                    "threshold": threshold,
                    "false_acceptance": float(accepted.mean()),
                    "interval": _over_people(accepted, people, len(names), seed),
                    "false_rejection": float((own <= threshold).mean()) if len(own) else None,
                }


def _over_people(
    accepted: Bool[np.ndarray, " pairs"], people: Int[np.ndarray, "2 pairs"], count: int, seed: int
) -> tuple[float, float]:
    """Never narrower than if each pair of people were one trial."""
    hits, pairs = (
        np.bincount(people[0] * count + people[1], each, count**2).reshape(count, -1) for each in (accepted, None)
    )
    drawn = (copies for copies in intervals.resampled(count, seed, DRAWS) if copies @ pairs @ copies)
    rates = np.array([copies @ hits @ copies / (copies @ pairs @ copies) for copies in drawn])
    low, high = intervals.of_draws(rates, intervals.of_rate(float(accepted.mean()), math.comb(count, 2)))
    return float(low), float(high)
