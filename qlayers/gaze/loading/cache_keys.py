"""Hashes of all that parsed recordings depend on, so that the cache never gives stale ones."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
import scipy

import qlayers.files
import qlayers.gaze
from qlayers.gaze.settings import GazeSettings

_PACKING = 2  # a file that is packed in another way gets another name, and is not taken for a damaged one


def content_key(files: Iterable[Path], request: object) -> bytes:
    """By content, since sizes and times of change can stay the same. `request` is whatever else counts, as JSON."""
    key = hashlib.sha256(json.dumps(request).encode())
    for file in files:
        with file.open("rb") as stream:
            key.update(hashlib.file_digest(stream, "sha256").digest())
    return key.digest()


def dataset_key(source: Path, settings: GazeSettings, *, labelled: bool, even: bool) -> str:
    # Skipping bad files changes no good one, and is what a second run often adds.
    reading = settings.reading.model_dump(exclude={"skip_bad_files"})
    sections = reading, settings.columns.model_dump(), settings.screen.model_dump()
    return content_key([], [_PACKING, str(source.resolve()), sections, labelled, even]).hex()[:32]


def code_key(*packages: Path) -> bytes:
    sources = sorted(source for package in packages for source in package.rglob("*.py"))
    return content_key(sources, [library.__version__ for library in (np, pd, scipy)])


# On import, since the code on disk may change while this process runs.
CODE_KEY = code_key(Path(qlayers.gaze.__file__).parent, Path(qlayers.files.__file__).parent)
