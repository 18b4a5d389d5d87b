"""How a command tells of bad input, faults and signals: messages and exit statuses."""

import contextlib
import errno
import logging
import os
import re
import sys
import traceback
from collections.abc import Iterator
from typing import Any

from qlayers.files.errors import InputError, only_if
from qlayers.runs.stopping import Terminated, signals_raised

_RESUME = "give --resume and the run folder as --out"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextlib.contextmanager
def exit_statuses(command: str, *, decides: bool = False) -> Iterator[None]:
    """Turns bad input, a fault of the machine or a signal into one message and a status.

    A command that `decides` says no with the status 1, so it must not leave that to a bug, as Python would.
    """
    _quieten_orbax()
    try:
        with signals_raised():
            yield
    except KeyboardInterrupt as signal:
        cure = only_if(command.startswith("train"), f" To go on, {_RESUME}.")
        print(f"\n{command}: stopped.{cure}", file=sys.stderr)
        sys.exit(143 if isinstance(signal, Terminated) else 130)
    except Exception as error:
        if (message := _explained(error, trains=command.startswith("train"))) is None:
            if not decides:
                raise
            message = f"failed, and has decided nothing.\n{traceback.format_exc()}"
        with contextlib.suppress(OSError):  # the status counts even if nobody listens
            print(f"{command}: {message}", file=sys.stderr, flush=True)
        if _is_lost_host(error):
            os._exit(2)  # an orderly exit would wait for that host
        sys.exit(2)


def _quieten_orbax() -> None:
    """It leaves a traceback in asyncio's log, or in a late callback, for each array that it cannot read."""

    def report(ignored: Any) -> None:
        if str(ignored.exc_value) != "Event loop is closed":
            sys.__unraisablehook__(ignored)

    logging.getLogger("asyncio").disabled = True
    if sys.unraisablehook is sys.__unraisablehook__:
        sys.unraisablehook = report


def _explained(error: Exception, *, trains: bool) -> str | None:
    """None for what can only be a bug."""
    cause = str(error).partition("\n")[0].rstrip(".")
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, OSError):
        cause = f"{error.filename}: {error.strerror}" if error.filename else cause
        if error.errno in _NO_ROOM:
            return (
                f"{cause}. Make room on the disk" + only_if(trains, f", then {_RESUME}. What was saved is kept") + "."
            )
        return f"{cause}. Check the path, its permissions and the free space."
    # XLA's errors come as any of several classes.
    if isinstance(error, MemoryError) or re.search("RESOURCE_EXHAUSTED|Out of memory", cause):
        if trains:
            cure = f"Free some and {_RESUME}; what was saved is kept. Or start again with smaller batches or crops."
        else:
            cure = "Free some, or give less data at once."
        return f"out of memory{only_if(cause, f' ({cause})')}. {cure}"
    if _is_lost_host(error):
        return f"lost another host ({cause}). What was saved is kept: on every host, {_RESUME}."
    return None


def _is_lost_host(error: Exception) -> bool:
    if isinstance(error, InputError) or not isinstance(error, RuntimeError | ValueError):
        return False
    import jax

    return jax.distributed.is_initialized() and bool(re.search("(?i)gloo|nccl|UNAVAILABLE", str(error)))
