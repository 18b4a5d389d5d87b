"""Starts a command from the checkout, in its `.venv` unless the running Python has the project installed."""

import os
import pkgutil
import signal
import sys
import traceback
from importlib import metadata
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def launch(entry_point: str) -> None:
    venv = ROOT / ".venv"
    installed = any(metadata.distributions(name="qlayers-crf"))
    if not installed and (venv / "bin/python").exists() and Path(sys.prefix).resolve() != venv.resolve():
        os.execv(venv / "bin/python", [str(venv / "bin/python"), *sys.argv])
    sys.path.insert(0, str(ROOT))
    # Until the command takes over there is nothing to save, and Ctrl-C should print no traceback.
    if interruptible := signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        command = pkgutil.resolve_name(entry_point)
        if interruptible:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        command()
    except ModuleNotFoundError as error:
        print(f"{error.name} is not installed. Run `make install` in {ROOT} first.", file=sys.stderr)
        sys.exit(2)
    except Exception:  # Python's own status would be 1, which for `verify` is a decision
        traceback.print_exc()
        sys.exit(2)
