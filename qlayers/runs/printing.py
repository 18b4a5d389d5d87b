"""Shows what the library logs and warns of, as a command's plain lines."""

import contextlib
import logging
import sys
import warnings
from collections.abc import Iterator
from typing import Any, TextIO

from qlayers.files.errors import InputWarning
from qlayers.files.messages import StorageWarning, log
from qlayers.runs import compilation_cache


class _Lines(logging.StreamHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        raise  # a closed pipe or a full disk ends the command, as it would in `print`


@contextlib.contextmanager
def messages_to(stream: TextIO) -> Iterator[None]:
    """What is said of the data goes to `stream`, and all else to stderr."""

    def show(warning: Warning | str, *details: Any) -> None:
        if isinstance(warning, InputWarning):
            print(*warning.args, file=stream, flush=True)
        elif isinstance(warning, StorageWarning):
            print(f"Warning: {warning}", file=sys.stderr)
        elif not compilation_cache.repair(str(warning)):
            show_as_usual(warning, *details)

    handler, level, propagates = _Lines(stream), log.level, log.propagate
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False  # Orbax's absl gives the root logger a handler of its own
    try:
        with warnings.catch_warnings(action="always", category=InputWarning):
            warnings.simplefilter("default", StorageWarning)
            warnings.filterwarnings("always", compilation_cache.JAX_WARNING)
            show_as_usual, warnings.showwarning = warnings.showwarning, show  # type: ignore[assignment]
            yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        log.propagate = propagates
