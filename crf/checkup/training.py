"""Trains each task briefly on simulated data, and checks that it learned."""

import dataclasses
import functools
import importlib
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import qlayers
from crf.checkup.checks import Check, CheckFailedError
from qlayers.files.messages import noting
from qlayers.files.progress import progress_hidden


@dataclasses.dataclass(frozen=True)
class _Lesson:
    """`most_error` lies between what this run reaches and what a model that learned nothing would."""

    part: str
    package: str
    recipe: str
    settings: dict[str, Any]
    measure: str
    error: Callable[[Mapping[str, Any]], float]
    most_error: float


def _identification_error(metrics: Mapping[str, Any]) -> float:
    return metrics["identification_error"]["1"]


def _equal_error_rate(metrics: Mapping[str, Any]) -> float:
    return metrics["eer"]["same_day"]["5"]


def _missed_f1(labels: tuple[str, ...], metrics: Mapping[str, Any]) -> float:
    return 1 - min(metrics["f1"][label] for label in labels)


def _title_error(metrics: Mapping[str, Any]) -> float:
    return 1 - metrics["accuracy"]


def _steps(count: int) -> dict[str, int]:
    return {"training.steps": count, "training.evaluations": 2}


_BIOMETRICS = "qlayers.biometrics"
_SMALL_VERIFIER = {"network.filters": 32, "verification.members": 1, "training.batch_size": 16}
_LESSONS = (
    _Lesson(
        "identification",
        _BIOMETRICS,
        "default",
        {"simulator.people": 6, "simulator.videos": 10, "network.filters": 32},
        "error",
        _identification_error,
        0.4,
    ),
    _Lesson(
        "identification",
        _BIOMETRICS,
        "demo",
        {"simulator.people": 4} | _steps(150),
        "error",
        _identification_error,
        0.45,
    ),
    _Lesson(
        "verification",
        _BIOMETRICS,
        "verify",
        {"simulator.people": 20, "simulator.seconds": 20} | _SMALL_VERIFIER | _steps(150),
        "EER",
        _equal_error_rate,
        0.35,
    ),
    _Lesson(
        "events",
        "crf.events",
        "events",
        {"simulator.people": 12} | _steps(80),
        "1 - F1",
        functools.partial(_missed_f1, ("fixation", "saccade")),
        0.5,
    ),
    _Lesson(
        "signal",
        "crf.signals",
        "signal",
        {"simulator.sequences": 30} | _steps(80),
        "1 - F1",
        functools.partial(_missed_f1, ("climb", "rest", "walk")),
        0.3,
    ),
    _Lesson(
        "relevance", "crf.relevance", "9NL", {"simulator.assignments": 100} | _steps(100), "error", _title_error, 0.4
    ),
)


def training_checks(scratch: Path) -> Iterator[Check]:
    for lesson in _LESSONS:
        name = f"{lesson.part}, recipe {lesson.recipe}"
        yield Check(lesson.part, name, "auto", functools.partial(_trained, lesson, scratch))


def _trained(lesson: _Lesson, scratch: Path) -> str:
    train, began = importlib.import_module(lesson.package).train, time.perf_counter()
    with qlayers.use_kernels("auto"), progress_hidden(True), noting(quiet=True):
        run = train(lesson.recipe, settings=lesson.settings, out=tempfile.mkdtemp(dir=scratch))
    if not (error := lesson.error(run.metrics)) <= lesson.most_error:
        raise CheckFailedError(f"{lesson.measure} {error:.2f}, over {lesson.most_error}")
    # A closed-form fit after the gradient steps could hide that those did nothing.
    if "training.steps" in lesson.settings:
        first, *_, last = run.history["train_loss"].dropna()
        if not last < first:
            raise CheckFailedError(f"the loss went from {first:.3f} to {last:.3f}")
    return f"{lesson.measure} {error:.2f}, in {time.perf_counter() - began:.0f} s"
