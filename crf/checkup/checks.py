"""What a check is, and how one fails."""

import dataclasses
from collections.abc import Callable

OPT_IN = "pallas"
PATHS = ("xla", "native", OPT_IN)
PARTS = ("pooling", "crf", "precision", "identification", "verification", "events", "signal", "relevance", "timings")


class CheckFailedError(Exception):
    """It ran, and what came out is wrong."""


@dataclasses.dataclass(frozen=True)
class Check:
    """`run` returns what it measured, or raises. It is sent to another process, so it must pickle."""

    part: str
    name: str
    path: str
    run: Callable[[], str]
