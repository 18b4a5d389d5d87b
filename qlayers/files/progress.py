"""Progress bars, on stderr."""

import contextlib
import sys
from collections.abc import Iterable, Iterator
from typing import Any

_is_shown = True


def show_progress(shown: bool = True) -> None:
    """Switches the progress bars of this process on or off, as `--no-progress` does for a command."""
    global _is_shown
    _is_shown = shown


@contextlib.contextmanager
def progress_hidden(hidden: bool) -> Iterator[None]:
    was_shown = _is_shown
    show_progress(was_shown and not hidden)
    try:
        yield
    finally:
        show_progress(was_shown)


def progress_bar(label: str, items: Iterable | None = None, *, hidden: bool = False, **options: Any) -> Any:
    """A log file gets a line now and then, not ten a second."""
    from tqdm.auto import tqdm  # for which --help should not wait

    if hidden or not _is_shown:  # otherwise TQDM_DISABLE decides
        options["disable"] = True
    return tqdm(items, label, mininterval=0.2 if sys.stderr.isatty() else 10.0, **options)


def passing_bar(label: str, items: Iterable) -> Any:
    """For work that is mostly over at once. It shows after two seconds, and leaves nothing behind."""
    return progress_bar(label, items, hidden=not sys.stderr.isatty(), leave=False, delay=2)
