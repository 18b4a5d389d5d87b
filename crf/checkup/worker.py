"""Runs checks in another process, since a faulty kernel may crash, hang, or leave a card unusable to its process."""

import contextlib
import multiprocessing
import signal
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any, NamedTuple

from crf.checkup.checks import CheckFailedError

_SECONDS_TO_EXIT = 3  # an idle process ends by itself, and then leaks nothing


class Outcome(NamedTuple):
    """What a function returned, or else why it did not."""

    result: Any = None
    failure: str | None = None


class Worker:
    """One process at a time holds the device. After a fault, the next call gets a new one."""

    def __init__(self, patience: float) -> None:
        self.patience = patience
        self._running: tuple[BaseProcess, Connection] | None = None

    def __call__(self, function: Callable[[], Any]) -> Outcome:
        process, connection = self._running = self._running or _started()
        try:
            connection.send(function)
            if connection.poll(self.patience):
                outcome, is_sound = connection.recv()
            else:
                outcome, is_sound = Outcome(failure=f"no answer after {self.patience:g} s"), False
        except (EOFError, ConnectionError):
            process.join(self.patience)
            outcome, is_sound = Outcome(failure=f"crashed, with the exit code {process.exitcode}"), False
        if not is_sound:
            self.close()
        return outcome

    def close(self) -> None:
        if self._running is not None:
            (process, connection), self._running = self._running, None
            connection.close()
            process.join(min(self.patience, _SECONDS_TO_EXIT))
            process.kill()
            process.join()


def _started() -> tuple[BaseProcess, Connection]:
    context = multiprocessing.get_context("spawn")  # JAX's threads do not survive a fork
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(theirs,), daemon=True)
    process.start()
    theirs.close()  # or its death would not end the pipe
    return process, ours


def _serve(connection: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the command ends it
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            connection.send(_attempt(connection.recv()))


def _attempt(function: Callable[[], Any]) -> tuple[Outcome, bool]:
    """The outcome, and whether this process is fit to go on."""
    try:
        return Outcome(function()), True
    except CheckFailedError as error:
        return Outcome(failure=str(error)), True
    except Exception as error:
        return Outcome(failure=f"raised {type(error).__name__}\n{traceback.format_exc().rstrip()}"), False
