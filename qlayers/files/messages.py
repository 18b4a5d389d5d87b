"""How the library speaks: facts go to the logger `qlayers`, and doubts to `warnings`. Only commands print them.

Reports and some results keep what was said while they were made. `noting` gathers it for them.
"""

import contextlib
import itertools
import logging
import sys
import traceback
import warnings
from collections.abc import Iterator
from contextvars import ContextVar

from qlayers.files.errors import InputWarning

log = logging.getLogger("qlayers")
_pages: ContextVar[tuple[dict[str, None], ...]] = ContextVar("pages", default=())
_quiet = ContextVar("quiet", default=False)


class StorageWarning(RuntimeWarning):
    """A cache or a checkpoint is damaged or cannot be written. That changes no result, so it is never noted."""


@contextlib.contextmanager
def noting(*, quiet: bool = False) -> Iterator[dict[str, None]]:
    """Gathers what is said in the block, as keys, and says nothing twice. If `quiet`, it only gathers."""
    page: dict[str, None] = {}
    pages, was_quiet = _pages.set((*_pages.get(), page)), _quiet.set(quiet or _quiet.get())
    try:
        yield page
    finally:
        _pages.reset(pages)
        _quiet.reset(was_quiet)


def noted() -> list[str]:
    """What the innermost `noting` has gathered so far."""
    return list(_pages.get()[-1])


def note(*facts: str) -> None:
    for fact in filter(_is_to_be_said, facts):
        log.info("%s", fact)


def warn(doubt: str, lead: str = "Warning: ") -> None:
    if _is_to_be_said(lead + doubt):
        warnings.warn(lead + doubt, InputWarning, stacklevel=_level_of_caller())


def left_out(what: str) -> None:
    warn(what, "Left out ")


def warn_of_storage(fault: str) -> None:
    warnings.warn(fault, StorageWarning, stacklevel=_level_of_caller())


def _is_to_be_said(text: str) -> bool:
    is_new = not any(text in page for page in _pages.get())
    for page in _pages.get():
        page[text] = None
    return is_new and not _quiet.get()


def _level_of_caller() -> int:
    """So that a warning points at the user's own line."""
    frames = traceback.walk_stack(sys._getframe(1))
    packages = [frame.f_globals.get("__name__", "").partition(".")[0] for frame, _ in frames]
    outermost = max((index for index, name in enumerate(packages) if name in ("qlayers", "crf")), default=0)
    wrappers = itertools.takewhile(("contextlib", "jaxtyping").__contains__, packages[outermost + 1 :])
    return outermost + 2 + len(list(wrappers))
